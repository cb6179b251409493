#pragma once

// A row of a tensor is all the elements that share a first index.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/optimizer/parameter.h"

namespace stepwell {

absl::Status CheckRows(const Parameter& parameter, RowIndices rows);

// In rising order.
std::vector<int64_t> DistinctRows(RowIndices rows);

// The shape of some rows of a parameter, or of all of it.
Shape ShapeOfRows(const Parameter& parameter, std::optional<RowIndices> rows);

// Lays some rows end to end, or all of them, and visits the elements from `begin` to `end` of that
// in unbroken runs, as `visit(index in the parameter, distance from begin, count)`.
template <class Visit>
void ForEachRun(const Parameter& parameter, std::optional<RowIndices> rows, size_t begin,
                size_t end, Visit visit) {
  if (begin == end) return;
  if (!rows) return visit(begin, size_t{0}, end - begin);
  const size_t width = parameter.RowSize();
  size_t row = begin / width;
  for (size_t next = begin, column = begin % width; next < end; ++row, column = 0) {
    const size_t count = std::min(width - column, end - next);
    visit((*rows)[row] * width + column, next - begin, count);
    next += count;
  }
}

// Copies some rows of one of a parameter's arrays, or all of them, as `dtype`.
void ReadRows(const Parameter& parameter, const Buffer& array, std::optional<RowIndices> rows,
              DType dtype, std::byte* target);

}  // namespace stepwell
