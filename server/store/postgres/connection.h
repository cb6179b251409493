#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/store/postgres/postgres_store.h"
#include "server/store/postgres/values.h"

namespace stepwell::server::postgres {

// A connection to the primary, on which no call waits for ever. Not thread-safe.
//
// Fails as UNAVAILABLE if trying again may help, and otherwise as DISK_FULL, DAMAGED or
// STORE_FAILED. No failure quotes the URL.
class Connection {
 public:
  using Arguments = std::initializer_list<Argument>;

  static absl::StatusOr<std::unique_ptr<Connection>> Open(const PostgresOptions& options);

  // `sql` must outlive the connection: it is prepared once, and found again by its address.
  absl::StatusOr<Rows> Query(const char* sql, Arguments arguments = {});
  // The same, but OUTCOME_UNKNOWN if the statement was sent and its answer never came. After any
  // other failure it has changed nothing.
  absl::StatusOr<Rows> Commit(const char* sql, Arguments arguments);
  // Any number of statements, as one transaction.
  absl::Status RunScript(const std::string& sql);

  // False once the database has hung up, or if the last use left something unfinished.
  bool usable() const;

 private:
  Connection(PGconn* handle, absl::Duration patience);

  absl::StatusOr<const char*> Prepare(const char* sql, Arguments arguments);
  absl::StatusOr<Rows> Execute(const char* name, Arguments arguments);
  // Takes the result of the call that sent the request.
  absl::StatusOr<Rows> AwaitAnswer(int sent);
  bool AwaitResult(absl::Time deadline);
  absl::Status FailureIn(const Rows& result);

  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_;
  const absl::Duration patience_;
  std::unordered_map<const char*, std::string> prepared_;
  // Nothing more that the database says on it can be relied on.
  bool lost_ = false;
};

}  // namespace stepwell::server::postgres
