#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "server/store/postgres/connection.h"

namespace stepwell::server::postgres {

// A few connections, opened when they are needed and replaced when they break. Thread-safe.
class Pool {
 public:
  using Opener = std::function<absl::StatusOr<std::unique_ptr<Connection>>()>;
  // Goes back to the pool at destruction.
  using Lease = std::unique_ptr<Connection, std::function<void(Connection*)>>;

  Pool(int size, Opener open) : open_(std::move(open)), idle_(size) {}

  // Waits while all are in use.
  absl::StatusOr<Lease> Take();

  // One statement, on any of them.
  absl::StatusOr<Rows> Query(const char* sql, Connection::Arguments arguments = {});

 private:
  void GiveBack(std::unique_ptr<Connection> connection);

  const Opener open_;
  std::mutex mutex_;
  std::condition_variable returned_;
  // Null where one is yet to be opened. The last is taken first, so that few are.
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace stepwell::server::postgres
