#include "client/cli/interrupt.h"

#include <atomic>
#include <csignal>

namespace stepwell::cli {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void CatchOneInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

bool Interrupted() { return interrupted; }

}  // namespace stepwell::cli
