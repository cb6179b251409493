#pragma once

#include "server/store/postgres/connection.h"
#include "server/store/store.h"

namespace stepwell::server::postgres {

// See Store::Load. Once it has begun, it sees one instant, whatever other servers commit.
absl::Status LoadRecords(Connection& connection, const Head& head,
                         absl::FunctionRef<absl::Status(const StoredRecord&)> visit);

}  // namespace stepwell::server::postgres
