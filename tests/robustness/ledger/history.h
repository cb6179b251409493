#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The model. A session under test is a ledger: each step adds 1 to a slot of its own. So any reply
// shows exactly which steps have been applied, and how often.
namespace stepwell::testing {

inline constexpr size_t kLedgerSlots = 128;

// One call by a client, with all its retries.
struct Call {
  enum class Outcome { kAnswered, kRepeated, kRefused, kUnknown };

  // A step's slot. A read has none.
  std::optional<size_t> slot;
  // The one that it was sent to.
  std::string incarnation;
  // On a clock that all callers share.
  uint64_t started = 0;
  uint64_t ended = 0;
  Outcome outcome = Outcome::kUnknown;
  // From the reply, if it was answered or repeated.
  uint64_t step = 0;
  std::vector<double> ledger;
};

// What is wrong with the history of one session, or "" if nothing is. A session that is not
// `durable` may go back to an earlier state, but only under a new incarnation.
std::string FaultIn(std::span<const Call> history, bool durable);

}  // namespace stepwell::testing
