#include "tests/support/server_process.h"

#include <sys/wait.h>

#include <fstream>
#include <sstream>
#include <utility>

#include "tests/support/status_matchers.h"

namespace stepwell::testing {
namespace {

std::string ContentsOf(const std::filesystem::path& path) {
  std::stringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

}  // namespace

ServerProcess::ServerProcess(std::vector<std::string> flags) : flags_(std::move(flags)) {
  EXPECT_OK(Start());
}

ServerProcess::~ServerProcess() { EXPECT_EQ(Stop(), 0) << Log(); }

int ServerProcess::Stop(int signal) { return child_ ? child_->Stop(signal) : 0; }

absl::Status ServerProcess::Start() {
  std::vector<std::string> arguments = {"--listen", address_, "--data-dir", data_folder()};
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  child_.reset();
  STEPWELL_ASSIGN_OR_RETURN(
      ChildServer child,
      ChildServer::Start(ProgramPath("stepwell-server"), arguments, folder_.path() / "log"));
  address_ = child.address();
  child_.emplace(std::move(child));
  return absl::OkStatus();
}

std::string ServerProcess::Log() const { return ContentsOf(folder_.path() / "log"); }

ShellResult RunShell(const std::string& command) {
  const TemporaryFolder folder;
  const std::string out = folder.path() / "out";
  const std::string err = folder.path() / "err";
  const std::string script = absl::StrCat("PATH='", ProgramPath("").string(), "':$PATH; { ",
                                          command, "\n} >'", out, "' 2>'", err, "'");
  const int status = std::system(script.c_str());
  return {WEXITSTATUS(status), ContentsOf(out), ContentsOf(err)};
}

}  // namespace stepwell::testing
