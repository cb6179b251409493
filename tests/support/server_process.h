#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/process/child_server.h"
#include "client/cli/process/temporary_folder.h"
#include "tests/support/paths.h"

namespace stepwell::testing {

// A real stepwell-server on a free loopback port, with a data folder of its own.
class ServerProcess {
 public:
  explicit ServerProcess(std::vector<std::string> flags = {});
  // Fails the test unless a server that is still running shuts down cleanly.
  ~ServerProcess();

  // Returns the exit status.
  int Stop(int signal = SIGTERM);
  // On the same port and folder.
  absl::Status Start();

  const std::string& address() const { return address_; }
  std::filesystem::path data_folder() const { return folder_.path() / "data"; }
  pid_t pid() const { return child_->pid(); }
  std::string Log() const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> flags_;
  std::string address_ = "127.0.0.1:0";
  std::optional<ChildServer> child_;
};

struct ShellResult {
  int exit_status;
  std::string output;
  std::string errors;
};

// Runs a shell command with this build's programs first on its PATH.
ShellResult RunShell(const std::string& command);

}  // namespace stepwell::testing
