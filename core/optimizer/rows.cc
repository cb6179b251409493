#include "core/optimizer/rows.h"

#include "core/error/error.h"
#include "core/optimizer/pieces.h"

namespace stepwell {

absl::Status CheckRows(const Parameter& parameter, RowIndices rows) {
  if (parameter.shape.empty()) {
    return Error(reason::kInvalidTensor, "tensor ", Quote(parameter.name),
                 " is a scalar, so it has no rows");
  }
  for (const int64_t row : rows) {
    if (row < 0 || row >= parameter.shape[0]) {
      return Error(reason::kRowOutOfRange, "tensor ", Quote(parameter.name), " has no row ", row,
                   "; it has ", parameter.shape[0], " rows, counted from 0");
    }
  }
  return absl::OkStatus();
}

std::vector<int64_t> DistinctRows(RowIndices rows) {
  std::vector<int64_t> distinct(rows.begin(), rows.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return distinct;
}

Shape ShapeOfRows(const Parameter& parameter, std::optional<RowIndices> rows) {
  Shape shape = parameter.shape;
  if (rows) shape[0] = std::ssize(*rows);
  return shape;
}

void ReadRows(const Parameter& parameter, const Buffer& array, std::optional<RowIndices> rows,
              DType dtype, std::byte* target) {
  Pieces pieces;
  pieces.AddTensor(rows ? rows->size() * parameter.RowSize() : parameter.size());
  pieces.ForEach([&](Piece piece) {
    ForEachRun(parameter, rows, piece.begin, piece.end,
               [&](size_t at, size_t distance, size_t count) {
                 Convert(parameter.dtype, array.data() + at * SizeOf(parameter.dtype), dtype,
                         target + (piece.begin + distance) * SizeOf(dtype), count);
               });
  });
}

}  // namespace stepwell
