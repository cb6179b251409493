#include "server/store/postgres/committer.h"

#include <algorithm>
#include <utility>

#include "core/error/error.h"
#include "server/store/postgres/batch.h"
#include "server/store/postgres/loose_lists.h"
#include "server/store/postgres/sealing.h"

namespace stepwell::server::postgres {
namespace {

// While one waits for the database, another answers the commits that have ended.
constexpr int kThreadsPerQueue = 2;
constexpr int kConnections = 3;
// The statement looks through the batch for each of its commits.
constexpr size_t kMostInBatch = 128;

}  // namespace

Committer::Committer(const PostgresOptions& options, const Pool::Opener& open)
    : part_bytes_(options.part_bytes),
      keep_staged_(options.keep_staged),
      pool_(kConnections, open) {
  for (int i = 0; i < kThreadsPerQueue; ++i) {
    threads_.emplace_back([this] { Run(small_); });
    threads_.emplace_back([this] { Run(large_); });
  }
}

Committer::~Committer() {
  std::unique_lock lock(mutex_);
  all_ended_.wait(lock, [&] { return unended_ == 0; });
  stopping_ = true;
  small_.arrived.notify_all();
  large_.arrived.notify_all();
}

void Committer::Start(Commit commit, std::function<void(absl::Status)> done) {
  const uint64_t bytes = PartSealer(commit).bytes_left();
  Queue& queue = bytes > part_bytes_ ? large_ : small_;
  std::unique_lock lock(mutex_);
  queue.jobs.push_back({std::move(commit), std::move(done), bytes});
  ++unended_;
  WakeIfNeeded(queue, lock);
}

void Committer::WakeIfNeeded(Queue& queue, std::unique_lock<std::mutex>& lock) {
  const bool needed = queue.HasWork();
  lock.unlock();
  if (needed) queue.arrived.notify_one();
}

void Committer::Run(Queue& queue) {
  for (Jobs jobs; !(jobs = AwaitBatch(queue)).empty();) {
    std::vector<absl::Status> outcomes = Write(jobs);
    std::unique_lock lock(mutex_);
    ++queue.may_write;
    WakeIfNeeded(queue, lock);
    for (absl::Status& outcome : outcomes) {
      jobs.front().done(std::move(outcome));
      jobs.pop_front();
    }
    lock.lock();
    unended_ -= outcomes.size();
    if (unended_ == 0) all_ended_.notify_one();
  }
}

// A large commit fills a batch by itself.
Committer::Jobs Committer::AwaitBatch(Queue& queue) {
  std::unique_lock lock(mutex_);
  queue.arrived.wait(lock, [&] { return queue.HasWork() || stopping_; });
  --queue.may_write;
  Jobs batch;
  uint64_t bytes = 0;
  for (auto next = queue.jobs.begin();
       next != queue.jobs.end() && bytes <= part_bytes_ && batch.size() < kMostInBatch;) {
    const auto job = next++;
    const auto clashes = [&](const Job& taken) {
      return Batch::VerbOf(taken.commit) != Batch::VerbOf(job->commit) ||
             taken.commit.head.name == job->commit.head.name;
    };
    if (std::ranges::any_of(batch, clashes)) continue;
    bytes += job->bytes;
    batch.splice(batch.end(), queue.jobs, job);
  }
  return batch;
}

std::vector<absl::Status> Committer::Write(const Jobs& jobs) {
  const absl::StatusOr<Pool::Lease> connection = pool_.Take();
  if (!connection.ok()) return {jobs.size(), connection.status()};
  if (jobs.front().bytes > part_bytes_) return {WriteInParts(**connection, jobs.front().commit)};
  Batch batch;
  for (const Job& job : jobs) batch.Add(job.commit, PartSealer(job.commit).Next(part_bytes_));
  return batch.Send(**connection);
}

absl::Status Committer::WriteInParts(Connection& connection, const Commit& commit) const {
  STEPWELL_ASSIGN_OR_RETURN(const uint64_t list, BeginStaging(connection, keep_staged_));
  PartSealer sealer(commit);
  absl::Status status;
  for (uint64_t position = 1; status.ok() && sealer.bytes_left() > part_bytes_; ++position) {
    status = StagePart(connection, list, position, sealer.Next(part_bytes_), keep_staged_);
  }
  if (status.ok()) {
    Batch last;
    last.Add(commit, sealer.Next(part_bytes_));
    status = last.Send(connection, list).front();
  }
  // Otherwise the list goes when its time is up.
  if (!status.ok() && connection.usable()) AbandonStaging(connection, list).IgnoreError();
  return status;
}

}  // namespace stepwell::server::postgres
