#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "server/store/postgres/connection.h"
#include "tests/server/store/support/daemon.h"
#include "tests/support/paths.h"

namespace stepwell::testing {

// A real PostgreSQL on a free loopback port, with an empty database. Throws if it cannot start.
class PostgresProcess {
 public:
  static constexpr const char* kPassword = "open-sesame";

  PostgresProcess() { Start(); }

  // SIGINT shuts it down cleanly, and SIGQUIT as a crash would.
  void Stop(int signal) { daemon_->Stop(signal); }
  // On the same port and files.
  void Start();

  std::string address() const { return port_.address(); }
  std::string url() const;
  std::filesystem::path data_folder() const { return folder_.path() / "data"; }

  // These go behind the store's back, and throw if they fail.
  std::unique_ptr<server::postgres::Connection> Connect() const;
  void Run(const std::string& sql) const;
  uint64_t Count(const std::string& rows) const;

 private:
  TemporaryFolder folder_;
  ReservedPort port_;
  std::optional<Daemon> daemon_;
};

}  // namespace stepwell::testing
