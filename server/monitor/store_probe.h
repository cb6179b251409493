#pragma once

#include <atomic>
#include <chrono>

#include "server/async/ticker.h"
#include "server/store/store.h"

namespace stepwell::server {

// Keeps asking the store a small question. Thread-safe.
class StoreProbe {
 public:
  explicit StoreProbe(Store& store);

  // False if the last question failed, or has gone unanswered for a few seconds.
  bool answering() const;

 private:
  using Clock = std::chrono::steady_clock;

  void Ask();

  Store& store_;
  std::atomic<bool> failed_ = false;
  std::atomic<Clock::time_point> answered_at_ = Clock::now();
  Ticker ticker_;
};

}  // namespace stepwell::server
