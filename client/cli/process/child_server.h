#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace stepwell {

// A stepwell-server that this process started. It is killed on destruction, or if the thread that
// started it ends; Ctrl-C at the terminal does not reach it.
class ChildServer {
 public:
  // Waits until it listens. Its log goes to `log`, which a failure quotes. It sees no STEPWELL_
  // variables, so only `arguments` configure it.
  static absl::StatusOr<ChildServer> Start(const std::filesystem::path& program,
                                           std::vector<std::string> arguments,
                                           const std::filesystem::path& log);

  ChildServer(ChildServer&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), address_(std::move(other.address_)) {}
  ~ChildServer() { Stop(SIGKILL); }

  const std::string& address() const { return address_; }
  pid_t pid() const { return pid_; }

  // Signals it and waits. Returns its exit status as a shell would give it.
  int Stop(int signal);

 private:
  explicit ChildServer(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::string address_;
};

}  // namespace stepwell
