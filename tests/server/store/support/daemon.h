#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace stepwell::testing {

// A program in the background. It is sent `stop_signal` on destruction, or if this thread ends.
class Daemon {
 public:
  Daemon(std::vector<std::string> command, const std::filesystem::path& log, int stop_signal);
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon() { Stop(stop_signal_); }

  // Signals it and waits.
  void Stop(int signal);
  // Throws, with the log, if the program ends before it is ready.
  void AwaitReady(absl::FunctionRef<bool()> ready);

 private:
  const std::filesystem::path log_;
  const int stop_signal_;
  pid_t pid_;
};

// A loopback port that stays free for a program that binds it with SO_REUSEADDR.
class ReservedPort {
 public:
  ReservedPort();
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort();

  const std::string& number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + number_; }

 private:
  int socket_;
  std::string number_;
};

// Gives up after a minute.
bool Await(absl::FunctionRef<bool()> condition);

}  // namespace stepwell::testing
