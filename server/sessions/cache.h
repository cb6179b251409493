#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/async/executor.h"
#include "server/async/turns.h"
#include "server/memory/budget.h"
#include "server/sessions/journal.h"
#include "server/sessions/session.h"

namespace stepwell::server {

inline constexpr absl::Duration kCheckpointInterval = absl::Seconds(3);

// How often work is begun again because another server committed first, before the client is left
// to try, perhaps by a better route.
inline constexpr int kMostConflicts = 16;

// What is in memory for one session id. Only the holder of its turn may touch it.
struct Resident {
  explicit Resident(Store& store) : journal(store) {}

  size_t Footprint() const { return session->Footprint() + journal.footprint(); }

  Reservation memory;
  // Absent if it is not loaded, or does not exist.
  std::optional<Session> session;
  Journal journal;
  // When a session that is ahead of the store is next saved.
  std::optional<absl::Time> checkpoint_due;
};

struct Contribution;

// A request that has given up its turn until the session changes.
struct Waiter {
  Alarm alarm;
  // If it waits for a round.
  Contribution* contribution = nullptr;
};

// The sessions that are in memory. It gives out one turn at a time on each, loads them on first
// use, and drops the least recently used when memory is short. Thread-safe.
class SessionCache {
  struct Entry;

 public:
  // The turn on one session id, which passes on at destruction.
  class Turn {
   public:
    Resident* operator->() const;
    Session& session() const { return *(*this)->session; }
    // Forgets what is in memory.
    void Unload() const;
    const std::list<Waiter*>& waiters() const;

   private:
    friend class SessionCache;
    struct Leave {
      SessionCache* cache;
      void operator()(Entry* entry) const { cache->Release(*entry); }
    };
    Turn(SessionCache* cache, Entry* entry) : entry_(entry, Leave{cache}) {}

    std::unique_ptr<Entry, Leave> entry_;
  };

  SessionCache(Store& store, MemoryBudget& budget, Executor& executor);
  ~SessionCache();

  // Keeps a session from being evicted, without taking its turn.
  using Hold = std::shared_ptr<const void>;
  Task<absl::Status> Keep(const std::string& id, Hold& hold);

  // Waits for the turn, and loads nothing.
  Task<Turn> Take(const std::string& id);
  // Makes the turn's session the one in the store, if there is one. On a shared store this asks the
  // store even if the session is loaded.
  Task<absl::Status> Load(const Turn& turn);
  // Fails as STORE_CONFLICT, and unloads the session, if a shared store no longer matches it.
  Task<absl::Status> Confirm(const Turn& turn);
  // Like Load, but the session must exist, in this incarnation if one is given.
  Task<absl::Status> Require(const Turn& turn, const std::string& incarnation);
  // Takes the turn, and requires the session.
  Task<absl::StatusOr<Turn>> Open(const std::string& id, const std::string& incarnation);

  // Lends the turn to others until the session changes, the waiter's alarm rings, `deadline` comes
  // or the call is cancelled, and perhaps for less. Then it takes the turn back, and requires the
  // same incarnation. Fails if the call is cancelled, or after StopWaiting.
  Task<absl::Status> Wait(const Turn& turn, Waiter& waiter, absl::Time deadline,
                          std::stop_token cancelled);
  void StopWaiting() { stopping_.request_stop(); }

  // Drops sessions that nobody is using and that the store holds whole. Returns the bytes freed.
  size_t Evict(size_t bytes);

  // The sessions that are ahead of the store, and whose checkpoints are due by `time`.
  std::vector<std::string> CheckpointsDue(absl::Time time) const;

  // The step of a session that is ahead of the store.
  std::optional<uint64_t> UnsavedStep(const std::string& id) const;

 private:
  struct Ahead {
    uint64_t step;
    absl::Time checkpoint_due;
  };

  Task<absl::Status> LoadOnce(const Turn& turn);
  Entry& Pin(const std::string& id);
  void Unpin(Entry& entry);
  // Brings the cache up to date with what the turn's holder did.
  void Settle(Entry& entry);
  void Release(Entry& entry);

  Store& store_;
  MemoryBudget& budget_;
  Executor& executor_;
  std::stop_source stopping_;

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, std::unique_ptr<Entry>> entries_;
  // Those that may be evicted, least recently used first.
  std::list<Entry*> idle_;
  absl::flat_hash_map<std::string, Ahead> ahead_;
};

absl::Status NoSuchSession(const std::string& id);

}  // namespace stepwell::server
