#include "server/async/executor.h"

namespace stepwell::server {

Executor::Executor() {
  // More than the cores, so that a few long loads or steps leave room for short ones.
  const unsigned count = std::thread::hardware_concurrency() + 6;
  for (unsigned i = 0; i < count; ++i) threads_.emplace_back([this] { Work(); });
}

Executor::~Executor() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Executor::Post(std::coroutine_handle<> handle, absl::Duration delay) {
  const std::lock_guard lock(mutex_);
  queue_.emplace(Clock::now() + absl::ToChronoNanoseconds(delay), handle);
  changed_.notify_one();
}

void Executor::Work() {
  current_ = this;
  std::unique_lock lock(mutex_);
  while (!stopping_ || !queue_.empty()) {
    if (queue_.empty()) {
      changed_.wait(lock);
    } else if (const Clock::time_point due = queue_.begin()->first;
               due > Clock::now() && !stopping_) {
      changed_.wait_until(lock, due);
    } else {
      const std::coroutine_handle<> next = queue_.extract(queue_.begin()).mapped();
      // This thread may have been the only one that was watching the clock.
      if (!queue_.empty()) changed_.notify_one();
      lock.unlock();
      next.resume();
      lock.lock();
    }
  }
}

}  // namespace stepwell::server
