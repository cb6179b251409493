#include "core/table/table.h"

#include <algorithm>
#include <cmath>

namespace stepwell {

Column::Column(std::string name, std::span<const double> values) : name_(std::move(name)) {
  Resize(values.size());
  std::ranges::copy(values, buffer_.as<double>().begin());
}

void Column::Reserve(size_t capacity) {
  if (capacity <= this->capacity()) return;
  Buffer grown(capacity * sizeof(double));
  std::ranges::copy(values(), grown.as<double>().begin());
  buffer_ = std::move(grown);
}

void Column::Resize(size_t size) {
  Reserve(size);
  size_ = size;
}

bool HasMissing(std::span<const double> values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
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
