#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/kernels/kernels.h"
#include "core/optimizer/parameter.h"
#include "core/optimizer/pieces.h"
#include "core/rules/settings.h"

namespace stepwell {

struct StepOptions {
  // The rule's options for this step alone, such as {{"lr", 0.1}}.
  Options overrides;
  Reply reply = Reply::kNone;
  // By default, each parameter's own.
  std::optional<DType> reply_dtype;
};

// A tensor that was sent, and the parameter that it belongs to.
struct Match {
  Parameter* parameter;
  const TensorView* tensor;
  // The tensor's place in its request.
  size_t position;
};
using Matches = absl::InlinedVector<Match, 4>;

// A step that has passed every check, so that applying it cannot fail. It borrows the gradients,
// and is void once anything else has changed the parameters.
class StepPlan {
 public:
  static absl::StatusOr<StepPlan> Check(Matches gradients, const Settings& settings,
                                        const StepOptions& options);

  // Unless the reply is kNone, `replies` says where to write it for each gradient, in the order of
  // the request. A reply may overwrite its gradient, if their dtypes have one size.
  void Apply(std::span<std::byte* const> replies = {}) const;

  double lr() const { return settings_.lr(); }
  double gradient_norm() const { return gradient_norm_; }

 private:
  StepPlan(Matches gradients, const Settings& settings, const StepOptions& options);

  UpdateRule RuleFor(const Parameter& parameter) const;
  DType ReplyDType(const Parameter& parameter) const {
    return reply_dtype_.value_or(parameter.dtype);
  }

  absl::Status MeasureGradients();
  absl::Status CheckOverflow(const Match& match) const;
  // Returns the largest magnitude stored.
  double UpdatePiece(const Match& match, Piece piece, std::byte* reply) const;

  Matches gradients_;
  Pieces pieces_;
  Settings settings_;
  Reply reply_;
  std::optional<DType> reply_dtype_;
  double gradient_norm_ = 0;
};

}  // namespace stepwell
