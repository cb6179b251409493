#pragma once

#include <atomic>
#include <coroutine>

namespace stepwell::server {

// The tag of one gRPC operation. `co_await` gives its outcome, at once if it has already ended.
class Completion {
 public:
  // Called by the thread that takes the tag from the queue.
  virtual void Complete(bool ok) {
    ok_ = ok;
    if (half_way_.exchange(true)) waiting_.resume();
  }

  auto operator co_await() {
    struct Awaiter : std::suspend_always {
      Completion* self;
      bool await_suspend(std::coroutine_handle<> handle) const {
        self->waiting_ = handle;
        return !self->half_way_.exchange(true);
      }
      bool await_resume() const { return self->ok_; }
    };
    return Awaiter{{}, this};
  }

  virtual ~Completion() = default;

 private:
  // Of the completion and the wait for it, whichever comes second goes on.
  std::atomic<bool> half_way_ = false;
  bool ok_ = false;
  std::coroutine_handle<> waiting_;
};

}  // namespace stepwell::server
