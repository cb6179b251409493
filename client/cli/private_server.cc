#include "client/cli/private_server.h"

#include <cstdlib>
#include <utility>

#include "core/error/error.h"

namespace stepwell::cli {

absl::StatusOr<ServerForCommand> ServerForCommand::Open(const std::string& named,
                                                        Transport transport) {
  namespace fs = std::filesystem;
  ServerForCommand server;
  server.address_ = named;
  if (!named.empty()) return server;

  const bool timed = transport == Transport::kLoopbackTcp;
  // /tmp is often in memory, where a sync would take no time.
  server.folder_ = std::make_unique<TemporaryFolder>(
      timed && std::getenv("TMPDIR") == nullptr ? "/var/tmp" : fs::temp_directory_path());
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
