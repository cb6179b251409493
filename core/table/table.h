#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stepwell {

// Numbers under a name. NaN marks a missing one.
class Column {
 public:
  explicit Column(std::string name) : name_(std::move(name)) {}
  Column(std::string name, std::span<const double> values);

  const std::string& name() const { return name_; }
  std::span<double> values() { return {data_.get(), size_}; }
  std::span<const double> values() const { return {data_.get(), size_}; }
  size_t capacity() const { return capacity_; }

  void Reserve(size_t capacity);

  // New values are unset, so that their pages are first touched by the threads that fill them.
  void Resize(size_t size);

 private:
  struct Free {
    void operator()(double* data) const { std::free(data); }
  };

  std::string name_;
  std::unique_ptr<double, Free> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// Columns of one length.
struct Table {
  std::vector<Column> columns;
  // The source's other columns, so that a formula's name is never mistaken for a parameter.
  std::vector<std::string> unloaded_names;
  // Rows of the source that were left out for a missing value.
  size_t rows_skipped = 0;

  size_t rows() const { return columns.empty() ? 0 : columns.front().values().size(); }
};

// Removes the rows that have a missing value, in place, and counts them as skipped.
void SkipIncompleteRows(Table& table);

}  // namespace stepwell
