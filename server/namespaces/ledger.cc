#include "server/namespaces/ledger.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::server {
namespace {

Usage operator+(Usage a, Usage b) { return {a.sessions + b.sessions, a.bytes + b.bytes}; }
Usage operator-(Usage a, Usage b) { return {a.sessions - b.sessions, a.bytes - b.bytes}; }

}  // namespace

Usage UsageOf(const Head& head) {
  v1::SessionSummary summary;
  return {1, summary.ParseFromString(head.summary) ? static_cast<uint64_t>(summary.bytes()) : 0};
}

Task<absl::Status> Ledger::Admit(Usage added, Usage limit) {
  const absl::Time asked_at = absl::Now();
  STEPWELL_CO_RETURN_IF_ERROR(co_await ListUnlessBegunAfter(OldestUsable()));
  if (TryAdmit(added, limit).ok()) co_return absl::OkStatus();
  STEPWELL_CO_RETURN_IF_ERROR(co_await ListUnlessBegunAfter(asked_at));
  co_return TryAdmit(added, limit);
}

void Ledger::Settle(Usage added) {
  const std::lock_guard lock(mutex_);
  settled_ = settled_ + added;
}

Task<absl::StatusOr<Usage>> Ledger::Measure() {
  STEPWELL_CO_RETURN_IF_ERROR(co_await ListUnlessBegunAfter(OldestUsable()));
  const std::lock_guard lock(mutex_);
  co_return counted_;
}

Task<absl::Status> Ledger::ListUnlessBegunAfter(absl::Time time) {
  co_await listing_.Take();
  absl::Status status;
  if (listed_at_ <= time) {
    // The pause keeps a namespace that is refused again and again from occupying the store.
    co_await executor_.Enter(
        std::max(listed_at_ + 5 * listing_took_ - absl::Now(), absl::ZeroDuration()));
    status = List();
  }
  listing_.Pass(executor_);
  co_return status;
}

absl::Status Ledger::List() {
  constexpr int kPage = 1000;
  const absl::Time start = absl::Now();
  std::unique_lock lock(mutex_);
  const Usage settled_before = settled_;
  lock.unlock();

  Usage found;
  std::vector<Head> page;
  do {
    STEPWELL_ASSIGN_OR_RETURN(page, store_.List(page.empty() ? "" : page.back().name, kPage));
    for (const Head& head : page) found = found + UsageOf(head);
  } while (page.size() == kPage);

  lock.lock();
  // A session that was committed during the listing may count twice, until the next.
  counted_ = found + admitted_ - settled_before;
  listed_at_ = start;
  listing_took_ = absl::Now() - start;
  return absl::OkStatus();
}

absl::Time Ledger::OldestUsable() const {
  const std::lock_guard lock(mutex_);
  return absl::Now() - std::max(absl::Seconds(1), 50 * listing_took_);
}

absl::Status Ledger::TryAdmit(Usage added, Usage limit) {
  const std::lock_guard lock(mutex_);
  const Usage total = counted_ + added;
  if (added.sessions > 0 && total.sessions > limit.sessions) {
    return Error(reason::kQuotaExceeded, "this namespace has ", counted_.sessions,
                 " sessions, and its quota is ", limit.sessions);
  }
  if (total.bytes > limit.bytes) {
    return Error(reason::kQuotaExceeded, added.sessions > 0 ? "the session" : "the new state",
                 " takes ", added.bytes, " bytes, but this namespace holds ", counted_.bytes,
                 ", and its quota is ", limit.bytes);
  }
  counted_ = total;
  admitted_ = admitted_ + added;
  return absl::OkStatus();
}

}  // namespace stepwell::server
