#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "server/store/postgres/pool.h"
#include "server/store/store.h"

namespace stepwell::server::postgres {

// The threads that write. Some send the small commits that are waiting, as a batch. Others stage
// large ones, which so hold up no small one.
class Committer {
 public:
  Committer(const PostgresOptions& options, const Pool::Opener& open);
  Committer(const Committer&) = delete;
  Committer& operator=(const Committer&) = delete;
  // Ends the commits that were started.
  ~Committer();

  // See Store::Start.
  void Start(Commit commit, std::function<void(absl::Status)> done);

 private:
  struct Job {
    Commit commit;
    std::function<void(absl::Status)> done;
    uint64_t bytes;
  };
  using Jobs = std::list<Job>;
  struct Queue {
    bool HasWork() const { return !jobs.empty() && may_write > 0; }

    // How many more threads may be writing at once.
    int may_write;
    Jobs jobs;
    std::condition_variable arrived;
  };

  // Unlocks.
  static void WakeIfNeeded(Queue& queue, std::unique_lock<std::mutex>& lock);
  void Run(Queue& queue);
  // None only at the end.
  Jobs AwaitBatch(Queue& queue);
  std::vector<absl::Status> Write(const Jobs& jobs);
  absl::Status WriteInParts(Connection& connection, const Commit& commit) const;

  const size_t part_bytes_;
  const absl::Duration keep_staged_;
  Pool pool_;

  std::mutex mutex_;
  std::condition_variable all_ended_;
  // The mutex guards these four.
  // One statement at a time makes for larger batches, which cost less for each commit.
  Queue small_{1};
  Queue large_{2};
  size_t unended_ = 0;
  bool stopping_ = false;

  std::vector<std::jthread> threads_;
};

}  // namespace stepwell::server::postgres
