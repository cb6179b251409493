#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stepwell/store/v1/records.pb.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::server {

inline constexpr size_t kMaxWriterLength = 128;
inline constexpr size_t kMaxWriters = 10'000'000;

// Remembers each writer's last change to one session, so that no change is applied twice.
class Writers {
 public:
  // No writer takes more memory, counting the copy that a snapshot makes.
  static size_t FootprintOf(absl::string_view writer) { return 256 + 3 * writer.size(); }

  // Whether the change was applied before. Fails if it must not be applied now. A change without a
  // writer is always new.
  absl::StatusOr<bool> IsRepeat(const v1::WriteId& id) const;

  // Notes a change that was applied when the session stood at `step`.
  void Remember(const v1::WriteId& id, uint64_t step, absl::Time now);

  // Forgets the writers whose last change was before `cutoff`. The session stands at `step`.
  void Forget(absl::Time cutoff, uint64_t step);

  void Save(store::v1::Snapshot& snapshot) const;
  void Load(const store::v1::Snapshot& snapshot);

  size_t footprint() const { return footprint_; }

 private:
  struct LastChange {
    uint64_t sequence;
    // Every attempt at the change was first sent before this step.
    uint64_t step;
    absl::Time time;
  };

  void Put(const std::string& writer, LastChange change);

  absl::flat_hash_map<std::string, LastChange> last_;
  uint64_t forgotten_step_ = 0;
  size_t footprint_ = 0;
};

}  // namespace stepwell::server
