#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "client/cli/process/child_server.h"
#include "client/cli/process/temporary_folder.h"

namespace stepwell::cli {

// The server that was named, or else a private one that lasts as long as this object.
class ServerForCommand {
 public:
  // A private server listens on a socket that only this user can reach, or, to time it as clients
  // use it, on loopback TCP.
  enum class Transport { kPrivateSocket, kLoopbackTcp };

  static absl::StatusOr<ServerForCommand> Open(const Invocation& invocation, Transport transport);

  const std::string& address() const { return address_; }
  const ClientOptions& options() const { return options_; }

 private:
  std::string address_;
  ClientOptions options_;
  std::unique_ptr<TemporaryFolder> folder_;
  std::optional<ChildServer> child_;
};

}  // namespace stepwell::cli
