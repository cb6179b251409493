#include "tests/server/store/support/daemon.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "absl/time/clock.h"

namespace stepwell::testing {

Daemon::Daemon(std::vector<std::string> command, const std::filesystem::path& log, int stop_signal)
    : log_(log), stop_signal_(stop_signal) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category());
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, stop_signal);
  dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
  execv(words[0], words.data());
  _exit(127);
}

void Daemon::Stop(int signal) {
  if (pid_ == 0) return;
  kill(pid_, signal);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

void Daemon::AwaitReady(absl::FunctionRef<bool()> ready) {
  const bool settled = Await([&] {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
    return pid_ == 0 || ready();
  });
  if (settled && pid_ != 0) return;
  std::stringstream log;
  log << "a program that the test needs did not start: " << std::ifstream(log_).rdbuf();
  throw std::runtime_error(log.str());
}

ReservedPort::ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in bound{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&bound);
  socklen_t size = sizeof bound;
  const int on = 1;
  if (bind(socket_, generic, size) != 0 || getsockname(socket_, generic, &size) != 0 ||
      setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  number_ = std::to_string(ntohs(bound.sin_port));
}

ReservedPort::~ReservedPort() { close(socket_); }

bool Await(absl::FunctionRef<bool()> condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  for (; absl::Now() < deadline; absl::SleepFor(absl::Milliseconds(5))) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace stepwell::testing
