#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/optimizer/optimizer.h"
#include "server/sessions/writers.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::server {

inline constexpr size_t kMaxIdLength = 256;

// `field` names the id in an error.
absl::Status CheckId(absl::string_view field, absl::string_view id);

// The memory that a session takes, besides its writers.
size_t EstimateFootprint(size_t array_bytes, size_t tensor_count, size_t name_bytes);

using WriteIds = google::protobuf::RepeatedPtrField<v1::WriteId>;

uint64_t RandomId();

// Everything that is durable about a session. Not thread-safe.
struct Session {
  // A session with a new history.
  Session(std::string id, Optimizer optimizer, v1::SessionSettings settings);

  // Rebuilds a session from its description. `fill` is given each of its arrays, in the order of
  // Optimizer::Arrays(); they must take `bytes` in all, which is checked before they are allocated.
  static absl::StatusOr<Session> Restore(
      const v1::Session& description, size_t bytes,
      absl::FunctionRef<absl::Status(std::span<std::byte>)> fill);

  v1::Session Describe() const;
  v1::SessionSummary Summarize() const;
  size_t Footprint() const;

  std::string IncarnationText() const;
  // An empty `expected` matches any incarnation.
  absl::Status CheckIncarnation(const std::string& expected) const;

  bool SavesEveryStep() const { return settings.durability() == v1::DURABILITY_EVERY_STEP; }
  // When it expires, if its last change is at `changed`.
  absl::Time ExpiryAfter(absl::Time changed) const;

  // Notes a change that has just been applied, and that counts as `steps` steps.
  void Advance(const v1::WriteId& write_id, const WriteIds& contributors, uint64_t steps,
               absl::Time now);
  void ForgetOldWriters(absl::Time now);
  // As Writers::IsRepeat. Now and then it forgets first, so that a full table comes to have room.
  absl::StatusOr<bool> IsRepeat(const v1::WriteId& write_id);

  std::string id;
  Optimizer optimizer;
  v1::SessionSettings settings;
  uint64_t incarnation;
  // Of the request that created it.
  std::string request_id;
  uint64_t step = 0;
  // Counts changes of every kind.
  uint64_t revision = 0;
  absl::Time changed_at;
  Writers writers;

 private:
  absl::Time forgot_at_ = changed_at;
  size_t elements_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace stepwell::server
