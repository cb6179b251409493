#include "core/optimizer/step_plan.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "core/error/error.h"

namespace stepwell {
namespace {

void RaiseTo(double& shared, double value) {
  const std::atomic_ref<double> largest(shared);
  double seen = largest.load(std::memory_order_relaxed);
  while (seen < value && !largest.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

}  // namespace

absl::StatusOr<StepPlan> StepPlan::Check(const Matches& gradients, std::span<Group> groups,
                                         GroupSteps steps, const Clipping& clipping,
                                         const StepOptions& options) {
  if (options.loss && !std::isfinite(*options.loss)) {
    return Error(reason::kNotFinite, "loss is ", Digits(*options.loss), "; it must be finite");
  }
  StepPlan plan;
  plan.groups_ = groups;
  plan.steps_ = std::move(steps);
  plan.reply_ = options.reply;
  plan.loss_ = options.loss;
  const auto reply_dtype = options.reply == Reply::kNone ? std::nullopt : options.reply_dtype;
  plan.updates_.reserve(gradients.size());
  for (const Match& match : gradients) {
    plan.pieces_.AddTensor(plan.updates_.emplace_back(match, reply_dtype).size());
  }
  STEPWELL_RETURN_IF_ERROR(plan.MeasureGradients(clipping));
  for (const TensorUpdate& update : plan.updates_) {
    // Twice the norm bounds every element, with room for the norm's rounding.
    STEPWELL_RETURN_IF_ERROR(
        update.CheckOverflow(plan.RuleFor(*update.match().parameter), 2 * plan.gradient_norm_));
  }
  return plan;
}

void StepPlan::Apply(std::span<std::byte* const> replies) const {
  for (const TensorUpdate& update : updates_) {
    if (!update.rows()) update.match().parameter->magnitude = 0;
  }
  pieces_.ForEach([&](Piece piece) {
    const TensorUpdate& update = updates_[piece.tensor];
    Parameter& parameter = *update.match().parameter;
    std::byte* reply = reply_ == Reply::kNone ? nullptr : replies[update.match().position];
    RaiseTo(parameter.magnitude, update.Apply(RuleFor(parameter), piece, reply));
  });
  for (const TensorUpdate& update : updates_) ++update.match().parameter->steps;
  for (auto& [settings, progress] : groups_) {
    ++progress.steps;
    if (loss_) settings.schedule().Report(*loss_, settings.lr(), progress);
  }
}

UpdateRule StepPlan::RuleFor(const Parameter& parameter) const {
  const auto& [settings, lr] = steps_[parameter.group];
  return {&settings, {lr, parameter.steps + 1}, parameter.dtype, parameter.bounds, reply_, clip_};
}

absl::Status StepPlan::MeasureGradients(const Clipping& clipping) {
  clip_.limit = clipping.value.value_or(clip_.limit);
  gradient_norm_ =
      pieces_.Norm([&](Piece piece) { return updates_[piece.tensor].Norm(piece, clip_.limit); });
  if (std::isnan(gradient_norm_)) {
    for (const TensorUpdate& update : updates_) {
      STEPWELL_RETURN_IF_ERROR(CheckFinite("gradient", *update.match().tensor));
    }
    return Error(reason::kOverflow, "the sum of a gradient's repeated rows overflows");
  }
  if (!clipping.norm) return absl::OkStatus();
  if (std::isinf(gradient_norm_)) {
    return Error(reason::kOverflow,
                 "the gradient's norm overflows float64, so it cannot be clipped");
  }
  // The 1e-6 is PyTorch's. The whole factor could be subnormal, so a tiny one is applied in two.
  const double divisor = gradient_norm_ + 1e-6;
  if (*clipping.norm / divisor < 0x1p-100) clip_.prescale = 0x1p-64;
  clip_.scale = std::min(*clipping.norm / (divisor * clip_.prescale), 1.0);
  return absl::OkStatus();
}

}  // namespace stepwell
