#pragma once

#include <atomic>
#include <functional>

#include "absl/status/status.h"
#include "server/async/executor.h"
#include "server/async/task.h"

namespace stepwell::server {

// Gives each run or upload a thread of its own, on which it may block and compute for long. These
// threads, and the parallel work that they start, give way to remote steps.
class RunThreads {
 public:
  static constexpr int kMost = 128;

  explicit RunThreads(Executor& executor) : executor_(executor) {}

  // Fails as TOO_MANY_RUNS if kMost are at work.
  Task<absl::Status> Run(const std::function<absl::Status()>& work);

 private:
  Executor& executor_;
  std::atomic<int> count_ = 0;
};

}  // namespace stepwell::server
