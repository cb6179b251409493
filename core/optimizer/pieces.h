#pragma once

#include <cstddef>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"

namespace stepwell {

// Some consecutive elements of one tensor.
struct Piece {
  size_t tensor;
  size_t begin;
  size_t end;
};

// Shares the elements of several tensors among threads, if there are enough to gain from it.
class Pieces {
 public:
  void AddTensor(size_t size);

  // Visits every element once.
  void ForEach(absl::FunctionRef<void(Piece)> visit) const;

  // Joins the norms of all pieces. Where they are cut and how they are joined depends only on the
  // sizes, never on the threads.
  double Norm(absl::FunctionRef<double(Piece)> norm_of) const;

 private:
  // Tensors are laid end to end in whole units, so that every cut is on a cache line.
  static constexpr size_t kUnit = 64;

  struct Extent {
    size_t size;
    size_t end_unit;
  };

  size_t units() const { return extents_.empty() ? 0 : extents_.back().end_unit; }
  void Visit(size_t begin_unit, size_t end_unit, absl::FunctionRef<void(Piece)> visit) const;

  absl::InlinedVector<Extent, 4> extents_;
};

}  // namespace stepwell
