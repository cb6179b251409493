#include "server/sessions/round.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/optimizer/rows.h"
#include "server/sessions/changes.h"

namespace stepwell::server {
namespace {

bool SameTensor(const TensorView& a, const TensorView& b) {
  return a.name == b.name && a.dtype == b.dtype && std::ranges::equal(a.bytes, b.bytes) &&
         std::ranges::equal(a.rows.value_or(RowIndices()), b.rows.value_or(RowIndices()));
}

bool AskAlike(const v1::StepRequest& first, const v1::StepRequest& second) {
  const StepOptions a = *OptionsOf(first);
  const StepOptions b = *OptionsOf(second);
  return a.reply == b.reply && a.reply_dtype == b.reply_dtype && a.overrides == b.overrides &&
         a.group_overrides == b.group_overrides;
}

const std::string& WorkerOf(const Contribution* contribution) {
  return contribution->request.worker();
}

}  // namespace

size_t RoundStep::bytes() const {
  size_t bytes = 0;
  for (const GradientSum& sum : sums) bytes += sum.bytes();
  return bytes;
}

void RoundStep::WritePayload(std::byte* payload) const {
  for (const GradientSum& sum : sums) sum.WriteTo(std::exchange(payload, payload + sum.bytes()));
}

Round::Round(const std::list<Waiter*>& waiters, Contribution& own) {
  for (const Waiter* waiter : waiters) {
    Contribution* other = waiter->contribution;
    if (other != nullptr && !other->outcome && !other->cancelled.stop_requested() &&
        other->request.based_on_step() == own.request.based_on_step() &&
        other->incarnation == own.incarnation) {
      contributions_.push_back(other);
    }
  }
  contributions_.push_back(&own);
  std::ranges::stable_sort(contributions_, {}, WorkerOf);
  for (const Contribution* contribution : contributions_) {
    if (distinct_.empty() || WorkerOf(distinct_.back()) != WorkerOf(contribution))
      distinct_.push_back(contribution);
  }
}

absl::Status Round::Admit(const Contribution& newcomer) const {
  const auto conflict = [&](const auto&... how) {
    return Error(reason::kRoundConflict, "worker ", Quote(WorkerOf(&newcomer)), how...);
  };
  const Contribution* other =
      contributions_.front() == &newcomer ? contributions_.back() : contributions_.front();
  if (!AskAlike(newcomer.request, other->request)) {
    return conflict(" asks for another reply, reply_dtype or options than worker ",
                    Quote(WorkerOf(other)));
  }
  const Contribution* twin =
      *std::ranges::lower_bound(distinct_, WorkerOf(&newcomer), {}, WorkerOf);
  if (twin != &newcomer && (twin->weight() != newcomer.weight() ||
                            !std::ranges::equal(twin->gradients, newcomer.gradients, SameTensor))) {
    return conflict(" is in this round already, with other gradients or another weight");
  }
  return absl::OkStatus();
}

absl::Time Round::deadline() const {
  return (*std::ranges::min_element(contributions_, {}, &Contribution::deadline))->deadline;
}

absl::StatusOr<RoundStep> Round::Mean(const Optimizer& optimizer) const {
  double total_weight = 0;
  double loss_weight = 0;
  for (const Contribution* one : distinct_) {
    total_weight += one->weight();
    if (one->request.has_loss()) loss_weight += one->weight();
  }
  if (total_weight == 0 || std::isinf(total_weight)) {
    return Error(reason::kRoundFailed, "the round's weights add up to ", Digits(total_weight),
                 "; the sum must be finite and above 0");
  }

  const v1::StepRequest& first = distinct_[0]->request;
  RoundStep step;
  step.request.set_reply(first.reply());
  step.request.set_reply_dtype(first.reply_dtype());
  if (first.has_lr()) step.request.set_lr(first.lr());
  *step.request.mutable_options() = first.options();
  *step.request.mutable_group_options() = first.group_options();
  for (const Contribution* one : contributions_) *step.contributors.Add() = one->request.write_id();

  std::map<const Parameter*, std::vector<GradientSum::Term>> terms;
  for (const Contribution* one : distinct_) {
    for (const TensorView& gradient : one->gradients) {
      auto& of_parameter = terms[*optimizer.Find(gradient.name)];
      of_parameter.push_back({&gradient, one->weight() / total_weight});
      if (gradient.rows.has_value() != of_parameter[0].gradient->rows.has_value()) {
        return Error(reason::kRoundConflict, "gradient ", Quote(gradient.name),
                     " is sparse from one worker and dense from another");
      }
    }
    if (one->request.has_loss() && loss_weight > 0) {
      step.request.set_loss(step.request.loss() +
                            one->weight() / loss_weight * one->request.loss());
    }
  }
  for (auto& [parameter, of_parameter] : terms) {
    const GradientSum& sum = step.sums.emplace_back(*parameter, std::move(of_parameter));
    Describe(parameter->name, parameter->dtype, ShapeOfRows(*parameter, sum.rows()), sum.rows(),
             *step.request.add_gradients());
  }
  return step;
}

}  // namespace stepwell::server
