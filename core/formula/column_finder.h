#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace stepwell {

// Finds the column that a name means, or was meant to mean. The columns must outlive it.
class ColumnFinder {
 public:
  explicit ColumnFinder(std::span<const std::string> columns);

  // The column with exactly this name, or else with it in another letter case. Fails if there are
  // two, and for a single letter in another case, which may as well be a parameter: y ~ A*a.
  absl::StatusOr<std::optional<size_t>> Find(const std::string& name) const;

  bool HasExactly(const std::string& name) const { return by_name_.contains(name); }

  // A column of which `name` looks like a misspelling. A name built on a column that is `used`,
  // such as b_height or time0, does not. Takes time in proportion to the number of columns.
  std::optional<size_t> FindMistyped(const std::string& name, const std::vector<bool>& used) const;

  // The first few columns as a formula spells them, for a message.
  std::string List() const;

 private:
  std::span<const std::string> columns_;
  // Of each column, and again without its unit if it has one, as in "Time (min)".
  std::vector<std::pair<std::string, size_t>> essences_;
  absl::flat_hash_map<std::string, std::vector<size_t>> by_name_;
  absl::flat_hash_map<std::string, std::vector<size_t>> by_lower_case_;
};

}  // namespace stepwell
