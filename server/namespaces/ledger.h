#pragma once

#include <cstdint>
#include <mutex>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/async/executor.h"
#include "server/async/task.h"
#include "server/async/turns.h"
#include "server/store/store.h"

namespace stepwell::server {

struct Usage {
  uint64_t sessions = 0;
  uint64_t bytes = 0;
};

// What a session with this head counts for.
Usage UsageOf(const Head& head);

// Admits new sessions, and new state in old ones, under a quota. Thread-safe.
//
// It keeps nothing durable, and steps never pass through it. Usage is what a listing of the store
// found, plus what was admitted since. The listing is renewed when it is old, because other servers
// may share the store, and before any refusal.
class Ledger {
 public:
  Ledger(Store& store, Executor& executor) : store_(store), executor_(executor) {}

  // Fails as QUOTA_EXCEEDED. Otherwise call Settle once the commit has ended, either way.
  Task<absl::Status> Admit(Usage added, Usage limit);
  void Settle(Usage added);

  Task<absl::StatusOr<Usage>> Measure();

 private:
  Task<absl::Status> ListUnlessBegunAfter(absl::Time time);
  absl::Status List();
  absl::Time OldestUsable() const;
  absl::Status TryAdmit(Usage added, Usage limit);

  Store& store_;
  Executor& executor_;
  Turns listing_;

  mutable std::mutex mutex_;
  Usage counted_;
  Usage admitted_;  // Ever.
  Usage settled_;   // Ever.
  absl::Time listed_at_ = absl::InfinitePast();
  absl::Duration listing_took_;
};

}  // namespace stepwell::server
