#include "core/optimizer/optimizer.h"

#include <algorithm>
#include <utility>

#include "core/error/error.h"
#include "core/error/suggestion.h"

namespace stepwell {
namespace {

absl::Status Repeated(absl::string_view role, absl::string_view name) {
  return Error(reason::kRepeatedTensor, role, " ", Quote(name), " is given more than once");
}

absl::Status CheckFits(absl::string_view role, const TensorView& tensor,
                       const Parameter& parameter) {
  if (tensor.dtype != parameter.dtype && !IsNarrow(tensor.dtype)) {
    return Error(reason::kDtypeMismatch, role, " ", Quote(tensor.name), " is ",
                 NameOf(tensor.dtype), ", but the session holds ", NameOf(parameter.dtype));
  }
  STEPWELL_RETURN_IF_ERROR(CheckLayout(tensor));
  if (tensor.shape ? *tensor.shape == parameter.shape : tensor.size() == parameter.size()) {
    return absl::OkStatus();
  }
  return Error(reason::kShapeMismatch, role, " ", Quote(tensor.name), " has shape ",
               ToString(tensor.ShapeOrVector()), ", but the session holds ",
               ToString(parameter.shape));
}

}  // namespace

absl::Status CheckTensorCount(size_t count) {
  if (count == 0) return Error(reason::kInvalidRequest, "parameters is empty; give at least one");
  if (count > kMaxTensors) {
    return Error(reason::kLimitExceeded, "there are ", count, " tensors; the limit is ",
                 kMaxTensors);
  }
  return absl::OkStatus();
}

absl::StatusOr<Optimizer> Optimizer::Create(const OptimizerSpec& spec,
                                            absl::Span<const TensorView> parameters,
                                            const BoundsByName& bounds) {
  STEPWELL_ASSIGN_OR_RETURN(const Settings settings, Settings::Resolve(spec));
  STEPWELL_RETURN_IF_ERROR(CheckTensorCount(parameters.size()));
  Optimizer optimizer(settings);
  for (const TensorView& start : parameters) {
    STEPWELL_RETURN_IF_ERROR(CheckLayout(start));
    ParameterInfo info{std::string(start.name), start.dtype, start.ShapeOrVector()};
    if (const auto found = bounds.find(info.name); found != bounds.end()) {
      info.bounds = found->second;
    }
    STEPWELL_ASSIGN_OR_RETURN(Parameter parameter, Parameter::Allocate(std::move(info), settings));
    STEPWELL_RETURN_IF_ERROR(parameter.CheckValues(start));
    parameter.SetValues(start);
    parameter.ResetState(settings);
    STEPWELL_RETURN_IF_ERROR(optimizer.Add(std::move(parameter)));
  }
  for (const auto& named : bounds) STEPWELL_RETURN_IF_ERROR(optimizer.Find(named.first).status());
  return optimizer;
}

absl::StatusOr<Optimizer> Optimizer::Restore(const Settings& settings,
                                             std::vector<Parameter> parameters) {
  STEPWELL_RETURN_IF_ERROR(CheckTensorCount(parameters.size()));
  Optimizer optimizer(settings);
  for (Parameter& parameter : parameters) {
    STEPWELL_RETURN_IF_ERROR(parameter.Validate(settings));
    STEPWELL_RETURN_IF_ERROR(optimizer.Add(std::move(parameter)));
  }
  return optimizer;
}

Optimizer Optimizer::Clone() const {
  Optimizer clone(settings_);
  for (const Parameter& parameter : parameters_) clone.Add(parameter.Clone()).IgnoreError();
  return clone;
}

absl::Status Optimizer::Step(absl::Span<const TensorView> gradients, const Options& overrides) {
  STEPWELL_ASSIGN_OR_RETURN(const StepPlan plan, PlanStep(gradients, {.overrides = overrides}));
  plan.Apply();
  return absl::OkStatus();
}

absl::StatusOr<StepPlan> Optimizer::PlanStep(absl::Span<const TensorView> gradients,
                                             const StepOptions& options) {
  STEPWELL_ASSIGN_OR_RETURN(const Settings settings, SettingsWith(options.overrides));
  STEPWELL_ASSIGN_OR_RETURN(Matches matches, MatchByName("gradient", gradients));
  return StepPlan::Check(std::move(matches), settings, options);
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanSetParameters(
    absl::Span<const TensorView> parameters) {
  STEPWELL_ASSIGN_OR_RETURN(Matches matches, MatchByName("parameter", parameters));
  for (const Match& match : matches) {
    STEPWELL_RETURN_IF_ERROR(match.parameter->CheckValues(*match.tensor));
  }
  return [matches = std::move(matches)] {
    for (const Match& match : matches) match.parameter->SetValues(*match.tensor);
  };
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanSetOptions(const Options& changes) {
  STEPWELL_ASSIGN_OR_RETURN(const Settings settings, SettingsWith(changes));
  return [this, settings] {
    settings_ = settings;
    for (Parameter& parameter : parameters_) parameter.KeepSlots(settings);
  };
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanResetState(
    absl::Span<const absl::string_view> names) {
  STEPWELL_ASSIGN_OR_RETURN(std::vector<const Parameter*> chosen, Select(names));
  return [this, chosen = std::move(chosen)] {
    for (const Parameter* parameter : chosen) Mutable(parameter).ResetState(settings_);
  };
}

absl::StatusOr<const Parameter*> Optimizer::Find(absl::string_view name) const {
  if (const auto found = index_by_name_.find(name); found != index_by_name_.end()) {
    return &parameters_[found->second];
  }
  std::vector<absl::string_view> names(parameters_.size());
  std::ranges::transform(parameters_, names.begin(), &Parameter::name);
  return Error(reason::kUnknownTensor, "the session has no tensor ", Quote(name),
               Suggest(name, names));
}

absl::StatusOr<std::vector<const Parameter*>> Optimizer::Select(
    absl::Span<const absl::string_view> names) const {
  std::vector<const Parameter*> chosen;
  if (names.empty()) {
    for (const Parameter& parameter : parameters_) chosen.push_back(&parameter);
  }
  std::vector<bool> seen(parameters_.size());
  for (const absl::string_view name : names) {
    STEPWELL_ASSIGN_OR_RETURN(const Parameter* parameter, Find(name));
    if (seen[parameter - parameters_.data()]) return Repeated("name", name);
    seen[parameter - parameters_.data()] = true;
    chosen.push_back(parameter);
  }
  return chosen;
}

absl::Status Optimizer::Add(Parameter parameter) {
  if (!index_by_name_.emplace(parameter.name, parameters_.size()).second) {
    return Repeated("parameter", parameter.name);
  }
  has_float32_ |= parameter.dtype == DType::kFloat32;
  parameters_.push_back(std::move(parameter));
  return absl::OkStatus();
}

absl::StatusOr<Settings> Optimizer::SettingsWith(const Options& changes) const {
  if (changes.empty()) return settings_;
  STEPWELL_ASSIGN_OR_RETURN(const Settings settings, settings_.With(changes));
  STEPWELL_RETURN_IF_ERROR(
      settings.CheckPrecision(has_float32_ ? DType::kFloat32 : DType::kFloat64));
  return settings;
}

absl::StatusOr<Matches> Optimizer::MatchByName(absl::string_view role,
                                               absl::Span<const TensorView> tensors) {
  Matches matches;
  matches.reserve(tensors.size());
  for (const TensorView& tensor : tensors) {
    STEPWELL_ASSIGN_OR_RETURN(const Parameter* parameter, Find(tensor.name));
    STEPWELL_RETURN_IF_ERROR(CheckFits(role, tensor, *parameter));
    matches.push_back({&Mutable(parameter), &tensor, matches.size()});
  }
  std::ranges::sort(matches, {}, &Match::parameter);
  const auto* repeat = std::ranges::adjacent_find(matches, {}, &Match::parameter);
  if (repeat != matches.end()) return Repeated(role, repeat->tensor->name);
  return matches;
}

}  // namespace stepwell
