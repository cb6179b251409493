#include "core/solve/triangle.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/formula/elementwise.h"
#include "core/solve/column_kernels.h"
#include "core/tensor/buffer.h"

namespace stepwell {
namespace {

auto Entries(const double* first, size_t count) {
  return Eigen::Map<const Eigen::VectorXd>(first, static_cast<Eigen::Index>(count));
}

}  // namespace

double LengthOf(std::span<const double> vector) {
  return Entries(vector.data(), vector.size()).hypotNorm();
}

void Triangle::AddRows(size_t rows, ColumnFiller fill) {
  // A block of 32 KiB stays in the first-level cache.
  const size_t height = std::min(PaddedRows(rows), size_t{32} * std::max<size_t>(1, 136 / size_));
  const Buffer storage(height * size_ * sizeof(double));
  const std::span<double> block = storage.as<double>();
  for (size_t first = 0; first < rows; first += height) {
    if (size_ > 64 && watch_->Interrupted()) return;
    const size_t count = std::min(height, rows - first);
    const size_t padded = PaddedRows(count);
    for (size_t j = 0; j < size_; ++j) {
      fill(j, first, block.subspan(j * padded, count));
      std::ranges::fill(block.subspan(j * padded + count, padded - count), 0);
    }
    ReflectIntoTriangle(block.data(), padded, size_, entries_.data());
  }
}

void Triangle::AddRowsOf(const Triangle& other) {
  AddRows(size_, [&](size_t column, size_t first, std::span<double> out) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = other.at(first + i, column);
  });
}

void Triangle::AddDiagonal(std::span<const double> diagonal) {
  AddRows(size_, [&](size_t column, size_t first, std::span<double> out) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = first + i == column ? diagonal[column] : 0;
  });
}

void Triangle::Drop(size_t column) {
  for (size_t i = 0; i <= column; ++i) at(i, column) = 0;
  // Its row still says something about the later columns.
  std::vector<double> row(size_);
  std::swap_ranges(row.begin(), row.end(), &at(column, 0));
  AddRows(1, [&](size_t j, size_t /*first*/, std::span<double> out) { out[0] = row[j]; });
}

std::vector<double> Triangle::DropDependent() {
  // With unit columns, inverse(R) is this large only by rounding. NIST's Filip reaches 3e9.
  constexpr double kLargestInverse = 1e12;
  const std::vector<double> norms = ColumnNorms();
  std::vector<double> deviations(size_);
  for (size_t k = 0; k < size_ && !watch_->Interrupted(); ++k) {
    std::vector<double> inverse(k + 1);
    inverse[k] = 1;
    inverse = Solve(std::move(inverse));
    for (size_t j = 0; j <= k; ++j) inverse[j] *= norms[j];
    if (at(k, k) != 0 && Entries(inverse.data(), k + 1).norm() < kLargestInverse) {
      for (size_t j = 0; j <= k; ++j) deviations[j] += inverse[j] * inverse[j];
    } else {
      Drop(k);
      deviations[k] = std::numeric_limits<double>::quiet_NaN();
    }
  }
  for (size_t j = 0; j < size_; ++j) deviations[j] = std::sqrt(deviations[j]) / norms[j];
  return deviations;
}

std::vector<double> Triangle::ColumnNorms() const {
  std::vector<double> norms(size_);
  std::vector<double> column(size_);
  for (size_t j = 0; j < size_ && (j % 64 != 63 || !watch_->Interrupted()); ++j) {
    for (size_t i = 0; i <= j; ++i) column[i] = at(i, j);
    norms[j] = LengthOf({column.data(), j + 1});
  }
  return norms;
}

std::vector<double> Triangle::Times(std::span<const double> vector) const {
  std::vector<double> product(size_);
  for (size_t i = 0; i < size_; ++i) {
    product[i] = Entries(&at(i, i), size_ - i).dot(Entries(&vector[i], size_ - i));
  }
  return product;
}

// A shorter `right` solves with the leading part of the triangle.
std::vector<double> Triangle::Solve(std::vector<double> right) const {
  for (size_t i = right.size(); i-- > 0;) {
    const size_t later = right.size() - i - 1;
    const double known = Entries(&at(i, i) + 1, later).dot(Entries(&right[i] + 1, later));
    right[i] = at(i, i) == 0 ? 0 : (right[i] - known) / at(i, i);
  }
  return right;
}

std::vector<double> Triangle::SolveTransposed(std::vector<double> right) const {
  for (size_t i = 0; i < size_; ++i) {
    right[i] = at(i, i) == 0 ? 0 : right[i] / at(i, i);
    for (size_t j = i + 1; j < size_; ++j) right[j] -= at(i, j) * right[i];
  }
  return right;
}

}  // namespace stepwell
