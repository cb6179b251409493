#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/async/task.h"
#include "server/memory/budget.h"
#include "server/sessions/changes.h"
#include "server/store/store.h"
#include "stepwell/store/v1/records.pb.h"

namespace stepwell::server {

// Keeps one session in the store, as a snapshot and a log of the changes since. Not thread-safe.
// Its tasks borrow the session's arrays, and end on a thread of the store.
class Journal {
 public:
  explicit Journal(Store& store) : store_(&store), epoch_(store.epoch()) {}

  // Reads the snapshot and replays the log. Blocks. The budget is for one log entry at a time.
  absl::StatusOr<Session> Load(const Head& head, MemoryBudget& budget);

  // Call this before applying a change. If it succeeds, the change must be applied; for a session
  // that saves every step, as all do on a shared store, it is then durable.
  Task<absl::Status> Log(Session& session, const google::protobuf::Message& request,
                         std::span<const std::byte> payload, const PlannedChange& planned,
                         absl::Time now);

  // Stores the session as it is now, whether or not it was stored before. Unless `settle`,
  // a checkpoint session may go on changing without another commit.
  Task<absl::Status> Save(Session& session, bool settle);

  // Tells the other servers on a shared store that a round is waiting here, by a commit that
  // changes only the token. Fails as UNAVAILABLE if another has committed since `seen_token`.
  Task<absl::Status> ClaimRound(const Session& session, uint64_t seen_token);

  // With a token of 0, it removes whatever is stored.
  Task<absl::Status> Remove(const std::string& id, uint64_t token);

  uint64_t token() const { return token_; }
  // True while a checkpoint session may be ahead of the store, and so must stay in memory.
  bool ahead() const { return ahead_; }
  bool HasUnsaved(const Session& session) const { return session.revision != saved_revision_; }
  // The store holds something else, or nobody knows what: the session must be loaded again.
  bool stale() const { return stale_ || epoch_ != store_->epoch(); }
  // Whether what it last loaded or committed is what the store has, given the head there now.
  bool Matches(const std::optional<Head>& head) const {
    return !stale() && head && head->token == token_;
  }

  // The memory that it holds for the next checkpoint.
  size_t footprint() const { return held_bytes_; }

 private:
  store::v1::Mark MarkOf(const Session& session, bool ahead) const;
  Record SnapshotOf(Session& session, bool ahead) const;
  Commit CommitFor(const Session& session, absl::Time changed_at, uint64_t added_steps = 0,
                   size_t added_bytes = 0) const;
  bool LogHasRoomFor(size_t bytes) const;
  Task<absl::Status> MarkAhead(const Session& session, absl::Time now);
  bool HoldsAllUnsaved(const Session& session) const {
    return saved_revision_ + held_.size() == session.revision;
  }
  void DropHeld();
  Record MarkEntry(const Session& session, bool ahead) const;
  void HoldIfSmall(const Session& session, const google::protobuf::Message& request,
                   std::span<const std::byte> payload, const PlannedChange& planned,
                   absl::Time now);
  Task<absl::Status> Send(Commit commit);

  Store* store_;
  uint64_t epoch_;
  uint64_t token_ = 0;
  uint64_t claimed_token_ = 0;
  size_t snapshot_bytes_ = 0;
  size_t log_bytes_ = 0;
  uint64_t saved_revision_ = 0;
  bool ahead_ = false;
  bool stale_ = false;
  // The stored mark says "ahead", so it must be replaced by the next commit.
  bool went_back_ = false;
  // A checkpoint session's changes since its last save, for as long as they are far smaller than a
  // snapshot, as sparse ones are.
  struct Held {
    std::string header;
    Buffer payload;
  };
  std::vector<Held> held_;
  size_t held_bytes_ = 0;
  // Why the last checkpoint failed. Changes are refused until one succeeds.
  absl::Status checkpoint_failure_;
};

}  // namespace stepwell::server
