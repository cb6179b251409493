#include "server/sessions/upkeep.h"

#include <algorithm>
#include <deque>

#include "absl/time/clock.h"
#include "spdlog/spdlog.h"

namespace stepwell::server {
namespace {

// Runs a task for each id, enough at a time to share syncs, and logs the failures.
template <class MakeTask>
absl::Status ForEachSession(const std::vector<std::string>& ids, absl::string_view doing,
                            MakeTask make_task) {
  constexpr size_t kAtOnce = 64;
  std::deque<std::future<absl::Status>> running;
  absl::Status outcome;
  for (size_t started = 0, ended = 0; ended < ids.size(); ++ended) {
    for (; started < std::min(ids.size(), ended + kAtOnce); ++started) {
      running.push_back(Launch(make_task(ids[started])));
    }
    const absl::Status status = running.front().get();
    running.pop_front();
    if (!status.ok()) {
      spdlog::error("{}", absl::StrCat(doing, " ", Quote(ids[ended]), ": ", status.message()));
    }
    outcome.Update(status);
  }
  return outcome;
}

}  // namespace

Upkeep::Upkeep(Store& store, SessionCache& cache, Executor& executor)
    : store_(store),
      cache_(cache),
      executor_(executor),
      ticker_(absl::Milliseconds(100), [this] { Tick(); }) {}

absl::Status Upkeep::SaveAll() { return SaveDue(absl::InfiniteFuture(), true); }

void Upkeep::Tick() {
  const absl::Time now = absl::Now();
  (hurry_.exchange(false) ? SaveAll() : SaveDue(now, false)).IgnoreError();
  if (now >= next_expiry_check_) DeleteExpired(now);
}

absl::Status Upkeep::SaveDue(absl::Time time, bool settle) {
  return ForEachSession(cache_.CheckpointsDue(time), "could not save session",
                        [&](const std::string& id) { return Save(id, settle); });
}

void Upkeep::DeleteExpired(absl::Time now) {
  constexpr int kMostAtOnce = 1000;
  next_expiry_check_ = now + absl::Seconds(1);
  const absl::StatusOr<std::vector<std::string>> ids = store_.Expired(now, kMostAtOnce);
  if (!ids.ok()) {
    spdlog::error("could not look for expired sessions: {}", std::string(ids.status().message()));
    next_expiry_check_ = now + absl::Minutes(1);
    return;
  }
  const absl::Status outcome =
      ForEachSession(*ids, "could not delete expired session",
                     [&](const std::string& id) { return DeleteIfExpired(id, now); });
  if (outcome.ok() && ids->size() == kMostAtOnce) next_expiry_check_ = now;
}

Task<absl::Status> Upkeep::Save(std::string id, bool settle) {
  const SessionCache::Turn turn = co_await cache_.Take(id);
  if (!turn->journal.ahead()) co_return absl::OkStatus();
  const absl::Time start = absl::Now();
  const bool idle = !turn->journal.HasUnsaved(turn.session());
  const absl::Status status = co_await turn->journal.Save(turn.session(), settle || idle);
  // Steps wait for a checkpoint, so a large session has fewer of them.
  const absl::Time end = absl::Now();
  turn->checkpoint_due = end + std::max(kCheckpointInterval, 10 * (end - start));
  co_return status;
}

Task<absl::Status> Upkeep::DeleteIfExpired(std::string id, absl::Time now) {
  const SessionCache::Turn turn = co_await cache_.Take(id);
  co_await executor_.Enter();
  STEPWELL_CO_ASSIGN_OR_RETURN(const std::optional<Head> head, store_.Find(id));
  if (!head || head->expires > now) co_return absl::OkStatus();
  if (turn->journal.ahead() && turn->session->ExpiryAfter(turn->session->changed_at) > now) {
    co_return absl::OkStatus();
  }
  const absl::Status removed = co_await turn->journal.Remove(id, head->token);
  // Another server may have changed or deleted it first.
  if (!HasReason(removed, reason::kStoreConflict)) STEPWELL_CO_RETURN_IF_ERROR(removed);
  co_await executor_.Enter();
  turn.Unload();
  co_return absl::OkStatus();
}

}  // namespace stepwell::server
