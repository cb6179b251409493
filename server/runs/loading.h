#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "core/formula/formula.h"
#include "server/memory/budget.h"
#include "server/runs/data_sets.h"
#include "stepwell/v1/run_service.pb.h"

// The ways to make a data set. Each admits the memory before it allocates, and may block for that.

namespace stepwell::server {

// Returns the next bytes of an upload, which stay valid until the next call. Empty at the end.
using ByteSource = std::function<absl::StatusOr<std::span<const std::byte>>()>;

absl::StatusOr<DataSet> LoadUpload(const v1::UploadDataRequest& request, const ByteSource& next,
                                   MemoryBudget& budget);

absl::StatusOr<DataSet> LoadInline(const v1::FitRequest& request, MemoryBudget& budget);

// A copy of the columns that a model reads, without the rows that miss a value in them.
absl::StatusOr<DataSet> CompleteRows(const Table& table, const Formula& model,
                                     MemoryBudget& budget);

}  // namespace stepwell::server
