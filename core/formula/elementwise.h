#pragma once

#include <cstddef>

#include "core/formula/operation.h"

namespace stepwell {

// Blocks of rows are padded to a multiple of this, so that no SIMD loop has a remainder.
inline constexpr size_t kRowPadding = 8;

constexpr size_t PaddedRows(size_t rows) {
  return (rows + kRowPadding - 1) / kRowPadding * kRowPadding;
}

// out[i] = op(a[i], b[i]), for a padded `count`. Each result depends on its own operands alone.
void ApplyToRows(Op op, const double* a, const double* b, double* out, size_t count);

}  // namespace stepwell
