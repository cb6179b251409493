#include "server/sessions/journal.h"

#include <utility>

#include "absl/time/clock.h"
#include "server/sessions/changes.h"

namespace stepwell::server {
namespace {

// A log is replayed with the arithmetic that wrote it. Raise this when any rule's bits change, and
// keep the old arithmetic for old logs.
constexpr uint32_t kArithmeticVersion = 1;

// A larger snapshot is written beside the old one, and a smaller one over it.
constexpr size_t kSmallSnapshot = size_t{1} << 20;

size_t SizeOf(const Record& record) {
  size_t size = record.header.size();
  for (const auto part : record.payload) size += part.size();
  return size;
}

absl::StatusOr<Session> ReadSnapshot(const StoredRecord& record, store::v1::Mark& mark) {
  store::v1::Snapshot snapshot;
  if (!snapshot.ParseFromString(record.header))
    return Error(reason::kDamaged, "unreadable snapshot");
  if (snapshot.arithmetic() != kArithmeticVersion) {
    return Error(reason::kStoreFailed, "it was stored with arithmetic version ",
                 snapshot.arithmetic(), ", and this server has ", kArithmeticVersion);
  }
  STEPWELL_ASSIGN_OR_RETURN(Session session,
                            Session::Restore(snapshot.session(), record.payload_size, record.read));
  session.request_id = snapshot.request_id();
  session.revision = snapshot.revision();
  session.changed_at = absl::FromUnixMicros(snapshot.changed_at());
  session.writers.Load(snapshot);
  mark = snapshot.mark();
  return session;
}

absl::Status ReadChange(const StoredRecord& record, Session& session, store::v1::Mark& mark) {
  store::v1::Change change;
  if (!change.ParseFromString(record.header))
    return Error(reason::kDamaged, "unreadable log entry");
  if (change.has_mark()) {
    mark = change.mark();
    return absl::OkStatus();
  }
  const Buffer payload(record.payload_size);
  STEPWELL_RETURN_IF_ERROR(record.read(payload.bytes()));
  return Replay(session, change, payload.bytes());
}

}  // namespace

absl::StatusOr<Session> Journal::Load(const Head& head, MemoryBudget& budget) {
  std::optional<Session> session;
  store::v1::Mark mark;
  STEPWELL_RETURN_IF_ERROR(store_->Load(head, [&](const StoredRecord& record) {
    (session ? log_bytes_ : snapshot_bytes_) += record.header.size() + record.payload_size;
    if (session) {
      STEPWELL_ASSIGN_OR_RETURN(const Reservation entry,
                                budget.ReserveNow(record.payload_size, "replaying the log"));
      return ReadChange(record, *session, mark);
    }
    STEPWELL_ASSIGN_OR_RETURN(session, ReadSnapshot(record, mark));
    return absl::OkStatus();
  }));
  if (!session) return Error(reason::kDamaged, "session ", Quote(head.name), " has no snapshot");
  token_ = head.token;
  saved_revision_ = session->revision;
  // Changes were lost if it was ahead. Mixing in the token renews the incarnation without a commit,
  // and gives the same one on every load until the next.
  session->incarnation = mark.incarnation() ^ epoch_ ^ (mark.ahead() ? token_ : 0);
  went_back_ = mark.ahead();
  return *std::move(session);
}

Task<absl::Status> Journal::Log(Session& session, const google::protobuf::Message& request,
                                std::span<const std::byte> payload, const PlannedChange& planned,
                                absl::Time now) {
  // A change that adds state is committed at once, because a quota may refuse it.
  if (!session.SavesEveryStep() && !store_->shared() && planned.added_bytes() == 0) {
    STEPWELL_CO_RETURN_IF_ERROR(checkpoint_failure_);
    if (!ahead_) STEPWELL_CO_RETURN_IF_ERROR(co_await MarkAhead(session, now));
    HoldIfSmall(session, request, payload, planned, now);
    co_return absl::OkStatus();
  }
  if (ahead_) STEPWELL_CO_RETURN_IF_ERROR(co_await Save(session, /*settle=*/true));
  Record entry{LogEntry(request, planned, now).SerializeAsString(), {payload}};
  const bool renews = went_back_ || !LogHasRoomFor(SizeOf(entry));
  // The snapshot is of the state before this change. A small one rides on the change's own sync. A
  // large one goes first, so that the disk never holds the entry beside both snapshots.
  const bool rides = renews && snapshot_bytes_ <= kSmallSnapshot;
  if (renews && !rides) STEPWELL_CO_RETURN_IF_ERROR(co_await Save(session, /*settle=*/true));
  Commit commit = CommitFor(session, now, planned.steps, planned.added_bytes());
  if (rides) {
    commit.kind = Commit::Kind::kReplace;
    commit.records.push_back(SnapshotOf(session, false));
  }
  commit.records.push_back(std::move(entry));
  STEPWELL_CO_RETURN_IF_ERROR(co_await Send(std::move(commit)));
  saved_revision_ = session.revision + 1;
  co_return absl::OkStatus();
}

Task<absl::Status> Journal::Save(Session& session, bool settle) {
  const bool ahead = ahead_ && !settle;
  Commit commit = CommitFor(session, session.changed_at);
  if (ahead_ && HoldsAllUnsaved(session) && LogHasRoomFor(held_bytes_)) {
    for (const Held& held : held_) commit.records.push_back({held.header, {held.payload.bytes()}});
    commit.records.push_back(MarkEntry(session, ahead));
  } else {
    commit.kind = Commit::Kind::kReplace;
    commit.records.push_back(SnapshotOf(session, ahead));
  }
  const absl::Status status = co_await Send(std::move(commit));
  checkpoint_failure_ = ahead_ ? status : absl::OkStatus();
  if (status.ok()) {
    ahead_ = ahead;
    saved_revision_ = session.revision;
    DropHeld();
  }
  co_return status;
}

Task<absl::Status> Journal::ClaimRound(const Session& session, uint64_t seen_token) {
  if (token_ == claimed_token_) co_return absl::OkStatus();
  if (token_ != seen_token) {
    co_return Error(reason::kUnavailable, "the round may be waiting on another server; send again");
  }
  Commit commit = CommitFor(session, session.changed_at);
  commit.records.push_back(MarkEntry(session, false));
  STEPWELL_CO_RETURN_IF_ERROR(co_await Send(std::move(commit)));
  claimed_token_ = token_;
  co_return absl::OkStatus();
}

Task<absl::Status> Journal::Remove(const std::string& id, uint64_t token) {
  Commit commit{.kind = Commit::Kind::kRemove, .old_token = token, .head = {id, RandomId()}};
  co_return co_await Send(std::move(commit));
}

bool Journal::LogHasRoomFor(size_t bytes) const {
  // In PostgreSQL, replacing even a tiny snapshot costs as much as several steps.
  if (store_->shared() && snapshot_bytes_ <= (size_t{64} << 10)) {
    return log_bytes_ + bytes <= 8 * snapshot_bytes_;
  }
  if (snapshot_bytes_ <= kSmallSnapshot) return log_bytes_ + bytes <= 2 * snapshot_bytes_;
  // The old snapshot, its log and the new one must stay under four snapshots.
  return log_bytes_ + bytes <= snapshot_bytes_ / 4 * 7;
}

store::v1::Mark Journal::MarkOf(const Session& session, bool ahead) const {
  store::v1::Mark mark;
  mark.set_incarnation(session.incarnation ^ epoch_);
  mark.set_ahead(ahead);
  return mark;
}

Record Journal::SnapshotOf(Session& session, bool ahead) const {
  session.ForgetOldWriters(absl::Now());
  store::v1::Snapshot snapshot;
  *snapshot.mutable_session() = session.Describe();
  snapshot.mutable_session()->clear_incarnation();
  snapshot.mutable_session()->clear_optimizer();
  snapshot.set_arithmetic(kArithmeticVersion);
  *snapshot.mutable_mark() = MarkOf(session, ahead);
  snapshot.set_request_id(session.request_id);
  snapshot.set_revision(session.revision);
  snapshot.set_changed_at(absl::ToUnixMicros(session.changed_at));
  session.writers.Save(snapshot);
  return {snapshot.SerializeAsString(), session.optimizer.Arrays()};
}

Commit Journal::CommitFor(const Session& session, absl::Time changed_at, uint64_t added_steps,
                          size_t added_bytes) const {
  v1::SessionSummary summary = session.Summarize();
  summary.set_step(summary.step() + added_steps);
  summary.set_bytes(summary.bytes() + added_bytes);
  return {.old_token = token_,
          .head = {session.id, RandomId(), summary.SerializeAsString(),
                   session.ExpiryAfter(changed_at)},
          .added_bytes = added_bytes};
}

Record Journal::MarkEntry(const Session& session, bool ahead) const {
  store::v1::Change change;
  *change.mutable_mark() = MarkOf(session, ahead);
  return {change.SerializeAsString()};
}

Task<absl::Status> Journal::MarkAhead(const Session& session, absl::Time now) {
  Commit commit = CommitFor(session, now);
  commit.records.push_back(MarkEntry(session, true));
  const absl::Status status = co_await Send(std::move(commit));
  ahead_ = status.ok();
  co_return status;
}

void Journal::HoldIfSmall(const Session& session, const google::protobuf::Message& request,
                          std::span<const std::byte> payload, const PlannedChange& planned,
                          absl::Time now) {
  constexpr size_t kPerEntry = 256;
  if (!HoldsAllUnsaved(session) ||
      held_bytes_ + planned.touched_bytes + kPerEntry > snapshot_bytes_ / 16) {
    return DropHeld();
  }
  held_.push_back({LogEntry(request, planned, now).SerializeAsString(), Buffer::CopyOf(payload)});
  held_bytes_ += held_.back().header.size() + payload.size() + kPerEntry;
}

void Journal::DropHeld() {
  held_ = std::vector<Held>();
  held_bytes_ = 0;
}

Task<absl::Status> Journal::Send(Commit commit) {
  const uint64_t token = commit.head.token;
  const bool replaces = commit.kind == Commit::Kind::kReplace;
  const size_t snapshot_bytes = replaces ? SizeOf(commit.records[0]) : snapshot_bytes_;
  size_t total_bytes = replaces ? 0 : snapshot_bytes_ + log_bytes_;
  for (const Record& record : commit.records) total_bytes += SizeOf(record);

  absl::Status status;
  const auto start = [&](std::coroutine_handle<> waiting) {
    store_->Start(std::move(commit), [&status, waiting](absl::Status outcome) {
      status = std::move(outcome);
      waiting.resume();
    });
  };
  co_await Suspend(start);

  if (status.ok()) {
    token_ = token;
    went_back_ = false;
    snapshot_bytes_ = snapshot_bytes;
    log_bytes_ = total_bytes - snapshot_bytes;
  }
  stale_ |= HasReason(status, reason::kStoreConflict) || HasReason(status, reason::kOutcomeUnknown);
  co_return status;
}

}  // namespace stepwell::server
