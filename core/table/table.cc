#include "core/table/table.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <new>

namespace stepwell {
namespace {

// Filling a large column is otherwise mostly page faults.
void PreferHugePages(void* data, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, data, bytes) == nullptr) return;
  madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace

Column::Column(std::string name, std::span<const double> values) : name_(std::move(name)) {
  Resize(values.size());
  std::ranges::copy(values, data_.get());
}

void Column::Reserve(size_t capacity) {
  if (capacity <= capacity_) return;
  double* old = data_.release();
  void* grown = std::realloc(old, capacity * sizeof(double));
  data_.reset(grown != nullptr ? static_cast<double*>(grown) : old);
  if (grown == nullptr) throw std::bad_alloc();
  capacity_ = capacity;
  PreferHugePages(grown, capacity * sizeof(double));
}

void Column::Resize(size_t size) {
  Reserve(size);
  size_ = size;
}

void SkipIncompleteRows(Table& table) {
  std::vector<bool> incomplete(table.rows());
  for (const Column& column : table.columns) {
    const std::span<const double> values = column.values();
    for (size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) incomplete[row] = true;
    }
  }
  for (Column& column : table.columns) {
    const std::span<double> values = column.values();
    size_t kept = 0;
    for (size_t row = 0; row < values.size(); ++row) {
      if (!incomplete[row]) values[kept++] = values[row];
    }
    column.Resize(kept);
  }
  table.rows_skipped += incomplete.size() - table.rows();
}

}  // namespace stepwell
