#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "core/kernels/kernels.h"
#include "core/optimizer/gradient_sum.h"
#include "core/optimizer/parameter.h"
#include "core/optimizer/pieces.h"

namespace stepwell {

// A tensor that was sent, and the parameter that it belongs to.
struct Match {
  Parameter* parameter;
  const TensorView* tensor;
  // The tensor's place in its request.
  size_t position;
};

// One tensor's share of a step. Its pieces count the gradient's elements, after repeated rows have
// been summed.
class TensorUpdate {
 public:
  TensorUpdate(const Match& match, std::optional<DType> reply_dtype);

  const Match& match() const { return match_; }
  DType reply_dtype() const { return reply_dtype_; }
  size_t size() const { return gradient_.size() / SizeOf(gradient_dtype_); }
  // In rising order. Absent for a dense gradient.
  std::optional<RowIndices> rows() const { return sparse_ ? sparse_->sum.rows() : std::nullopt; }

  // Of the gradient with each element clamped to `limit`; NaN if one is not finite.
  double Norm(Piece piece, double limit) const;

  // Fails if the update would store or reply with an infinity. No gradient element that the rule
  // sees is above `gradient_bound`.
  absl::Status CheckOverflow(const UpdateRule& rule, double gradient_bound) const;

  // Returns the largest magnitude that it stored.
  double Apply(const UpdateRule& rule, Piece piece, std::byte* reply) const;

 private:
  struct Sparse {
    GradientSum sum;
    Buffer summed;
  };

  template <class Visit>
  void ForEachBlock(Piece piece, Visit visit) const;
  const Parameter& parameter() const { return *match_.parameter; }

  Match match_;
  DType reply_dtype_;
  std::unique_ptr<Sparse> sparse_;
  std::span<const std::byte> gradient_;
  DType gradient_dtype_;
};

}  // namespace stepwell
