#include "client/cli/private_server.h"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "core/error/error.h"

namespace stepwell::cli {

absl::StatusOr<ServerForCommand> ServerForCommand::Open(const Invocation& invocation,
                                                        Transport transport) {
  namespace fs = std::filesystem;
  ServerForCommand server;
  if (!invocation.server.empty()) {
    server.address_ = invocation.server;
    server.options_ = invocation.client;
    return server;
  }

  const bool timed = transport == Transport::kLoopbackTcp;
  // A timed sync must reach a disk, which /tmp often is not. Runs store nothing, and start sooner
  // where a sync takes no time.
  const char* usual = timed ? "/var/tmp" : "/dev/shm";
  const bool use_usual = std::getenv("TMPDIR") == nullptr && access(usual, W_OK) == 0;
  server.folder_ = std::make_unique<TemporaryFolder>(use_usual ? usual : fs::temp_directory_path());
  const fs::path& folder = server.folder_->path();
  STEPWELL_ASSIGN_OR_RETURN(
      ChildServer child,
      ChildServer::Start(fs::read_symlink("/proc/self/exe").replace_filename("stepwell-server"),
                         {"--data-dir", folder / "data", "--listen",
                          timed ? "127.0.0.1:0" : "unix:" + (folder / "socket").string()},
                         folder / "log"));
  server.address_ = child.address();
  server.child_.emplace(std::move(child));
  return server;
}

}  // namespace stepwell::cli
