#include "core/table/table.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tbb/parallel_for.h"

namespace stepwell {
namespace {

// `to` may hold the same columns as `from`.
void KeepCompleteRows(std::span<const Column* const> from, Table& to) {
  std::vector<uint8_t> is_complete(from.front()->values().size(), 1);
  for (const Column* column : from) {
    const std::span<const double> values = column->values();
    for (size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) is_complete[row] = 0;
    }
  }
  tbb::parallel_for(size_t{0}, from.size(), [&](size_t c) {
    const std::span<const double> values = from[c]->values();
    to.columns[c].Resize(values.size());
    double* const kept = to.columns[c].values().data();
    size_t count = 0;
    // Gaps come at random, so a branch would be the main cost.
    for (size_t row = 0; row < values.size(); count += is_complete[row++])
      kept[count] = values[row];
    to.columns[c].Resize(count);
  });
  to.rows_skipped += is_complete.size() - to.rows();
}

}  // namespace

void Column::Reserve(size_t capacity) {
  if (capacity <= this->capacity()) return;
  Buffer grown(capacity * sizeof(double));
  std::copy_n(values().begin(), size_, grown.as<double>().begin());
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
  std::vector<const Column*> columns;
  for (const Column& column : table.columns) columns.push_back(&column);
  KeepCompleteRows(columns, table);
}

Table CompleteRowsOf(std::span<const Column* const> columns) {
  Table copy;
  for (const Column* column : columns) copy.columns.emplace_back(column->name());
  KeepCompleteRows(columns, copy);
  return copy;
}

}  // namespace stepwell
