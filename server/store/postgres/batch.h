#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/store/postgres/connection.h"
#include "server/store/store.h"

namespace stepwell::server::postgres {

// Commits that are made by one statement. They must be for different sessions, and have the same
// verb. The batch borrows them.
class Batch {
 public:
  enum class Verb { kInsert, kUpdate, kDelete };
  static Verb VerbOf(const Commit& commit);

  // `part` is the commit's last or only one.
  void Add(const Commit& commit, const std::string& part);

  // Returns each commit's outcome, as Store::Start has them. If the batch is one commit, `staged`
  // may name the loose list that holds its earlier parts.
  std::vector<absl::Status> Send(Connection& connection, uint64_t staged = 0) const;

 private:
  std::vector<const Commit*> commits_;
  bool replaces_ = false;
  Array names_;
  Array old_tokens_;
  Array tokens_;
  Array expiries_;
  Array heads_;
  Array appends_;
  Array parts_;
};

}  // namespace stepwell::server::postgres
