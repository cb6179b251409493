#include "server/store/postgres/pool.h"

#include "core/error/error.h"

namespace stepwell::server::postgres {

absl::StatusOr<Pool::Lease> Pool::Take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !idle_.empty(); });
  std::unique_ptr<Connection> connection = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  if (connection == nullptr || !connection->usable()) {
    connection.reset();
    absl::StatusOr<std::unique_ptr<Connection>> opened = open_();
    if (!opened.ok()) {
      GiveBack(nullptr);
      return opened.status();
    }
    connection = *std::move(opened);
  }
  return Lease(connection.release(),
               [this](Connection* used) { GiveBack(std::unique_ptr<Connection>(used)); });
}

absl::StatusOr<Rows> Pool::Query(const char* sql, Connection::Arguments arguments) {
  STEPWELL_ASSIGN_OR_RETURN(const Lease connection, Take());
  return connection->Query(sql, arguments);
}

void Pool::GiveBack(std::unique_ptr<Connection> connection) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(connection));
  returned_.notify_one();
}

}  // namespace stepwell::server::postgres
