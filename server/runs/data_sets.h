#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/table/table.h"
#include "server/async/ticker.h"
#include "server/memory/budget.h"

namespace stepwell::server {

struct DataSet {
  Reservation memory;
  Table table;
  // The columns that have a missing value.
  std::set<std::string> incomplete;
};

// Uploaded data by id, each until it has gone unused for its lifetime. Thread-safe.
class DataSets {
 public:
  DataSets();

  void Put(const std::string& id, DataSet data, absl::Duration lifetime);
  // The data stays alive, and does not age, while the pointer is held.
  absl::StatusOr<std::shared_ptr<const DataSet>> Find(const std::string& id);
  void Erase(const std::string& id);

 private:
  struct Entry {
    std::shared_ptr<const DataSet> data;
    absl::Duration lifetime;
    absl::Time last_used;
  };

  void Expire();

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Ticker sweeper_;
};

}  // namespace stepwell::server
