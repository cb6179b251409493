#include "tests/robustness/ledger/history.h"

#include <bitset>
#include <map>

#include "absl/strings/str_cat.h"

namespace stepwell::testing {
namespace {

using Slots = std::bitset<kLedgerSlots>;

// A call that was answered, and the steps that its reply showed.
struct Sighting {
  const Call* call;
  Slots slots;
};

bool Includes(const Slots& whole, const Slots& part) { return (part & ~whole).none(); }

std::string FaultInReply(const Call& call, std::span<const Call> history, Slots& slots) {
  Slots possible;
  for (const Call& step : history) {
    if (step.slot && step.started < call.ended && step.outcome != Call::Outcome::kRefused) {
      possible.set(*step.slot);
    }
  }
  for (size_t slot = 0; slot < kLedgerSlots; ++slot) {
    const double times = call.ledger.at(slot);
    if (times != 0 && times != 1) return absl::StrCat("a step was applied ", times, " times");
    slots[slot] = times == 1;
  }
  if (!Includes(possible, slots)) return "a step was applied that was refused, or not yet sent";
  if (slots.count() != call.step) {
    return absl::StrCat("step ", call.step, " holds ", slots.count(), " gradients");
  }
  if (call.slot && !slots[*call.slot]) return "a step is missing from its own reply";
  return "";
}

std::string FaultInPair(const Sighting& a, const Sighting& b, bool durable,
                        const std::map<std::string, Slots>& sent_to) {
  for (const auto& [incarnation, slots] : sent_to) {
    if (!Includes(a.slots, b.slots & slots) && !Includes(b.slots, a.slots & slots)) {
      return "the history forked";
    }
  }
  if (a.call->incarnation != b.call->incarnation) {
    return durable ? "a durable session changed its incarnation" : "";
  }
  if (a.call->ended < b.call->started && !Includes(b.slots, a.slots)) {
    return absl::StrCat("a step was lost: the session went from step ", a.call->step, " to ",
                        b.call->step);
  }
  const auto is_new_step = [](const Call* call) {
    return call->slot && call->outcome == Call::Outcome::kAnswered;
  };
  if (&a != &b && is_new_step(a.call) && is_new_step(b.call) && a.call->step == b.call->step) {
    return absl::StrCat("two steps were both given the number ", a.call->step);
  }
  return "";
}

}  // namespace

std::string FaultIn(std::span<const Call> history, bool durable) {
  std::vector<Sighting> sightings;
  std::map<std::string, Slots> sent_to;
  for (const Call& call : history) {
    if (call.slot) sent_to[call.incarnation].set(*call.slot);
    if (call.outcome == Call::Outcome::kRefused || call.outcome == Call::Outcome::kUnknown)
      continue;
    Slots slots;
    if (std::string fault = FaultInReply(call, history, slots); !fault.empty()) return fault;
    sightings.push_back({&call, slots});
  }
  for (const Sighting& a : sightings) {
    for (const Sighting& b : sightings) {
      if (std::string fault = FaultInPair(a, b, durable, sent_to); !fault.empty()) return fault;
    }
  }
  return "";
}

}  // namespace stepwell::testing
