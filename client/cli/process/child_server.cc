#include "client/cli/process/child_server.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/error/error.h"

namespace stepwell {
namespace {

std::string ReadLine(int descriptor) {
  std::string line;
  char next = 0;
  while (TEMP_FAILURE_RETRY(read(descriptor, &next, 1)) == 1 && next != '\n') line += next;
  return line;
}

std::vector<char*> EnvironmentWithoutFlags() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!absl::StartsWith(*variable, "STEPWELL_")) kept.push_back(*variable);
  }
  kept.push_back(nullptr);
  return kept;
}

}  // namespace

absl::StatusOr<ChildServer> ChildServer::Start(const std::filesystem::path& program,
                                               std::vector<std::string> arguments,
                                               const std::filesystem::path& log) {
  const std::string failed = "cannot start " + program.string();
  arguments.insert(arguments.begin(), program);
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  const std::vector<char*> environment = EnvironmentWithoutFlags();
  std::array<int, 2> output{};
  if (access(program.c_str(), X_OK) != 0 || pipe2(output.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, failed);
  }

  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(output[1], STDOUT_FILENO);
    dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
    execve(argv[0], argv.data(), environment.data());
    _exit(127);
  }
  const int fork_error = errno;
  close(output[1]);
  const std::string line = ReadLine(output[0]);
  close(output[0]);
  if (pid < 0) return absl::ErrnoToStatus(fork_error, failed);

  ChildServer server(pid);
  absl::string_view address = line;
  if (absl::ConsumePrefix(&address, "listening on ")) {
    server.address_ = std::string(address);
    return server;
  }
  const int exit_status = server.Stop(0);
  std::stringstream logged;
  logged << std::ifstream(log).rdbuf();
  return Error(reason::kUnavailable, failed, " (exit status ", exit_status,
               "): ", absl::StripAsciiWhitespace(logged.str()));
}

int ChildServer::Stop(int signal) {
  if (pid_ == 0) return 0;
  kill(pid_, signal);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace stepwell
