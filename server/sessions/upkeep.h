#pragma once

#include <atomic>
#include <string>

#include "server/async/ticker.h"
#include "server/sessions/cache.h"

namespace stepwell::server {

// The work that no request asks for: saving checkpoints, and deleting sessions that have expired.
class Upkeep {
 public:
  Upkeep(Store& store, SessionCache& cache, Executor& executor);

  // Has every checkpoint session saved soon, so that it can leave memory.
  void Hurry() { hurry_ = true; }

  // Saves every checkpoint session, and blocks until then. Returns one of the failures, if any.
  absl::Status SaveAll();

 private:
  void Tick();
  absl::Status SaveDue(absl::Time time, bool settle);
  void DeleteExpired(absl::Time now);
  Task<absl::Status> Save(std::string id, bool settle);
  Task<absl::Status> DeleteIfExpired(std::string id, absl::Time now);

  Store& store_;
  SessionCache& cache_;
  Executor& executor_;
  std::atomic<bool> hurry_ = false;
  absl::Time next_expiry_check_ = absl::InfinitePast();
  Ticker ticker_;
};

}  // namespace stepwell::server
