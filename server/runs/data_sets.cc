#include "server/runs/data_sets.h"

#include <vector>

#include "absl/time/clock.h"

namespace stepwell::server {

DataSets::DataSets() : sweeper_(absl::Milliseconds(250), [this] { Expire(); }) {}

// Here and below, large data is freed only after the lock is released.
void DataSets::Put(const std::string& id, DataSet data, absl::Duration lifetime) {
  Entry entry{std::make_shared<const DataSet>(std::move(data)), lifetime, absl::Now()};
  const std::lock_guard lock(mutex_);
  std::swap(entries_[id], entry);
}

absl::StatusOr<std::shared_ptr<const DataSet>> DataSets::Find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) {
    return Error(reason::kDataNotFound, "this server has no data set ", Quote(id),
                 "; it may have expired, so upload it again");
  }
  found->second.last_used = absl::Now();
  return found->second.data;
}

void DataSets::Erase(const std::string& id) {
  decltype(entries_)::node_type erased;
  const std::lock_guard lock(mutex_);
  erased = entries_.extract(id);
}

void DataSets::Expire() {
  std::vector<decltype(entries_)::node_type> expired;
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto position = next++;
    Entry& entry = position->second;
    if (entry.data.use_count() > 1) entry.last_used = now;
    if (now - entry.last_used > entry.lifetime) expired.push_back(entries_.extract(position));
  }
}

}  // namespace stepwell::server
