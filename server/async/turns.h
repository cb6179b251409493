#pragma once

#include <coroutine>
#include <list>
#include <mutex>

#include "server/async/executor.h"

namespace stepwell::server {

// A fair lock for coroutines. Waiting for it holds no thread.
class Turns {
 public:
  // `co_await turns.Take()`.
  auto Take() {
    struct Awaiter : std::suspend_always {
      Turns* turns;
      bool await_suspend(std::coroutine_handle<> handle) const {
        return turns->TakeOrQueue(handle);
      }
    };
    return Awaiter{{}, this};
  }

  // The next in line goes on on the executor.
  void Pass(Executor& executor) {
    const std::lock_guard lock(mutex_);
    taken_ = !waiting_.empty();
    if (!taken_) return;
    executor.Post(waiting_.front());
    waiting_.pop_front();
  }

 private:
  // True if the caller must wait.
  bool TakeOrQueue(std::coroutine_handle<> handle) {
    const std::lock_guard lock(mutex_);
    if (taken_) waiting_.push_back(handle);
    return std::exchange(taken_, true);
  }

  std::mutex mutex_;
  bool taken_ = false;
  std::list<std::coroutine_handle<>> waiting_;
};

}  // namespace stepwell::server
