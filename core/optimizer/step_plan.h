#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/optimizer/blueprint.h"
#include "core/optimizer/pieces.h"
#include "core/optimizer/tensor_update.h"

namespace stepwell {

struct StepOptions {
  // Options for this step alone, such as {{"lr", 0.1}}, in every group that has them. A rate that
  // is given here takes the place of the schedule's.
  Options overrides;
  Reply reply = Reply::kNone;
  // By default, each parameter's own.
  std::optional<DType> reply_dtype;
  // None, or further overrides for each group in turn.
  std::vector<Options> group_overrides;
  // For a "plateau" schedule, which sees it after this step.
  std::optional<double> loss;
};

using Matches = absl::InlinedVector<Match, 4>;

// A step that has passed every check, so that applying it cannot fail. It borrows the gradients,
// and is void once anything else has changed the parameters.
class StepPlan {
 public:
  // A group's options and rate in this step.
  struct GroupStep {
    Settings settings;
    double lr;
  };
  using GroupSteps = absl::InlinedVector<GroupStep, 1>;

  static absl::StatusOr<StepPlan> Check(const Matches& gradients, std::span<Group> groups,
                                        GroupSteps steps, const Clipping& clipping,
                                        const StepOptions& options);

  // Unless the reply is kNone, `replies` says where to write it for each gradient, in the order of
  // the request. A reply may overwrite its gradient, if their dtypes have one size.
  void Apply(std::span<std::byte* const> replies = {}) const;

  // In the order of the parameters' creation.
  std::span<const TensorUpdate> updates() const { return {updates_.data(), updates_.size()}; }
  const GroupSteps& group_steps() const { return steps_; }
  Reply reply() const { return reply_; }
  // After clip_value, and before clip_norm.
  double gradient_norm() const { return gradient_norm_; }

 private:
  StepPlan() = default;

  UpdateRule RuleFor(const Parameter& parameter) const;
  absl::Status MeasureGradients(const Clipping& clipping);

  absl::InlinedVector<TensorUpdate, 2> updates_;
  Pieces pieces_;
  std::span<Group> groups_;
  GroupSteps steps_;
  Reply reply_ = Reply::kNone;
  std::optional<double> loss_;
  GradientClip clip_;
  double gradient_norm_ = 0;
};

}  // namespace stepwell
