#include "core/optimizer/pieces.h"

#include <algorithm>

#include "core/kernels/kernels.h"
#include "tbb/blocked_range.h"
#include "tbb/parallel_for.h"
#include "tbb/parallel_reduce.h"

namespace stepwell {
namespace {

using UnitRange = tbb::blocked_range<size_t>;

// Less work than this takes about as long as waking a thread.
constexpr size_t kSerialElements = 1 << 16;
// A norm is less work. This fixes its bits, and so those of clipped steps in stored logs.
constexpr size_t kSerialNormElements = 1 << 17;

}  // namespace

void Pieces::AddTensor(size_t size) {
  extents_.push_back({size, units() + (size + kUnit - 1) / kUnit});
}

void Pieces::ForEach(absl::FunctionRef<void(Piece)> visit) const {
  if (units() * kUnit <= kSerialElements) return Visit(0, units(), visit);
  tbb::parallel_for(UnitRange(0, units(), kSerialElements / kUnit),
                    [&](const UnitRange& range) { Visit(range.begin(), range.end(), visit); });
}

double Pieces::Norm(absl::FunctionRef<double(Piece)> norm_of) const {
  const auto join_range = [&](const UnitRange& range, double norm) {
    Visit(range.begin(), range.end(), [&](Piece piece) { norm = JoinNorms(norm, norm_of(piece)); });
    return norm;
  };
  const UnitRange all(0, units(), kSerialNormElements / kUnit);
  if (!all.is_divisible()) return join_range(all, 0);
  return tbb::parallel_deterministic_reduce(all, 0.0, join_range, JoinNorms);
}

void Pieces::Visit(size_t begin_unit, size_t end_unit, absl::FunctionRef<void(Piece)> visit) const {
  const auto* extent = std::ranges::upper_bound(extents_, begin_unit, {}, &Extent::end_unit);
  for (size_t tensor = extent - extents_.begin(); tensor < extents_.size(); ++tensor) {
    const size_t first = tensor == 0 ? 0 : extents_[tensor - 1].end_unit;
    if (first >= end_unit) break;
    visit({tensor, (std::max(begin_unit, first) - first) * kUnit,
           std::min(extents_[tensor].size, (end_unit - first) * kUnit)});
  }
}

}  // namespace stepwell
