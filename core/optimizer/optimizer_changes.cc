// Checks each kind of change, and plans it.

#include <algorithm>
#include <utility>

#include "core/error/error.h"
#include "core/optimizer/optimizer.h"
#include "core/optimizer/rows.h"

namespace stepwell {
namespace {

absl::Status CheckFits(absl::string_view role, const TensorView& tensor,
                       const Parameter& parameter) {
  if (tensor.dtype != parameter.dtype && !IsNarrow(tensor.dtype)) {
    return Error(reason::kDtypeMismatch, role, " ", Quote(parameter.name), " is ",
                 NameOf(tensor.dtype), ", but the session holds ", NameOf(parameter.dtype));
  }
  STEPWELL_RETURN_IF_ERROR(CheckLayout(tensor));
  if (tensor.rows) STEPWELL_RETURN_IF_ERROR(CheckRows(parameter, *tensor.rows));
  const Shape shape = ShapeOfRows(parameter, tensor.rows);
  const size_t size = tensor.rows ? tensor.rows->size() * parameter.RowSize() : parameter.size();
  if (tensor.shape ? *tensor.shape == shape : tensor.size() == size) return absl::OkStatus();
  return Error(reason::kShapeMismatch, role, " ", Quote(parameter.name), " has shape ",
               ToString(tensor.ShapeOrVector()),
               tensor.rows ? ", but its rows take " : ", but the session holds ", ToString(shape));
}

// Returns the array that `slot` would overwrite.
absl::StatusOr<const Buffer*> CheckSlot(const TensorView& slot, const Parameter& parameter,
                                        const Settings& settings) {
  const auto& specs = settings.rule().slots;
  const size_t index = std::ranges::find(specs, slot.name, &SlotSpec::name) - specs.begin();
  if (index == kMaxSlots || !parameter.slots[index]) {
    return Error(reason::kUnknownTensor, "tensor ", Quote(parameter.name), " keeps no state ",
                 Quote(slot.name));
  }
  STEPWELL_RETURN_IF_ERROR(CheckFits("the state of", slot, parameter));
  STEPWELL_RETURN_IF_ERROR(parameter.CheckSlot(specs[index], slot));
  return &parameter.slots[index];
}

}  // namespace

absl::Status Optimizer::Step(absl::Span<const TensorView> gradients, const Options& overrides) {
  STEPWELL_ASSIGN_OR_RETURN(const StepPlan plan, PlanStep(gradients, {.overrides = overrides}));
  plan.Apply();
  return absl::OkStatus();
}

absl::StatusOr<StepPlan> Optimizer::PlanStep(absl::Span<const TensorView> gradients,
                                             const StepOptions& options) {
  STEPWELL_ASSIGN_OR_RETURN(StepPlan::GroupSteps steps, GroupStepsWith(options));
  STEPWELL_ASSIGN_OR_RETURN(const Matches matches, MatchByName("gradient", gradients));
  return StepPlan::Check(matches, groups_, std::move(steps), clipping_, options);
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanSetParameters(
    absl::Span<const TensorView> parameters, absl::Span<const StateView> state) {
  struct Write {
    Parameter* parameter;
    const Buffer* array;
    const TensorView* source;
  };
  std::vector<Write> writes;
  STEPWELL_ASSIGN_OR_RETURN(const Matches matches, MatchByName("parameter", parameters));
  for (const Match& match : matches) {
    STEPWELL_RETURN_IF_ERROR(match.parameter->CheckValues(*match.tensor));
    writes.push_back({match.parameter, &match.parameter->values, match.tensor});
  }
  std::vector<absl::string_view> names(state.size());
  std::ranges::transform(state, names.begin(), &StateView::name);
  STEPWELL_ASSIGN_OR_RETURN(std::vector<const Parameter*> owners, Select(names));
  for (size_t i = 0; i < state.size(); ++i) {
    STEPWELL_RETURN_IF_ERROR(CheckStepCount(state[i].name, state[i].steps));
    const auto first_write = std::ssize(writes);
    for (const TensorView& slot : state[i].slots) {
      STEPWELL_ASSIGN_OR_RETURN(const Buffer* array,
                                CheckSlot(slot, *owners[i], SettingsOf(*owners[i])));
      if (std::ranges::count(writes.begin() + first_write, writes.end(), array, &Write::array) >
          0) {
        return RepeatedName("state", slot.name);
      }
      writes.push_back({&Mutable(owners[i]), array, &slot});
    }
  }
  return Plan{[this, state, writes = std::move(writes), owners = std::move(owners)] {
    for (const Write& write : writes) write.parameter->Overwrite(*write.array, *write.source);
    for (size_t i = 0; i < state.size(); ++i) Mutable(owners[i]).steps = state[i].steps;
  }};
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanSetOptions(const OptimizerSpec& changes,
                                                          std::optional<size_t> group) {
  std::vector<Group> groups = groups_;
  bool any = false;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (group.value_or(i) != i || groups[i].settings.rule().name != changes.rule) continue;
    any = true;
    STEPWELL_ASSIGN_OR_RETURN(groups[i].settings, SettingsWith(i, changes.options));
    if (!changes.schedule) continue;
    STEPWELL_ASSIGN_OR_RETURN(groups[i].settings, groups[i].settings.With(*changes.schedule));
    groups[i].progress = {};
  }
  if (!any) {
    return Error(reason::kInvalidOption, "the session has no group ",
                 group ? absl::StrCat(*group, " ") : "", "that uses ", Quote(changes.rule),
                 ", and a rule cannot be changed");
  }
  Plan plan;
  for (const Parameter& parameter : parameters_) {
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      const bool starts =
          !parameter.slots[slot] && groups[parameter.group].settings.KeepsSlot(slot);
      if (starts) plan.added_bytes += parameter.values.size();
    }
  }
  plan.apply = [this, groups = std::move(groups)] {
    groups_ = groups;
    for (Parameter& parameter : parameters_) parameter.KeepSlots(SettingsOf(parameter));
    CountBytes();
  };
  return plan;
}

absl::StatusOr<Optimizer::Plan> Optimizer::PlanResetState(
    absl::Span<const absl::string_view> names) {
  STEPWELL_ASSIGN_OR_RETURN(std::vector<const Parameter*> chosen, Select(names));
  return Plan{[this, chosen = std::move(chosen)] {
    for (const Parameter* parameter : chosen) Mutable(parameter).ResetState(SettingsOf(*parameter));
  }};
}

absl::StatusOr<Settings> Optimizer::SettingsWith(size_t group, const Options& changes) const {
  STEPWELL_ASSIGN_OR_RETURN(Settings settings, groups_[group].settings.With(changes));
  STEPWELL_RETURN_IF_ERROR(settings.CheckPrecision(precisions_[group]));
  return settings;
}

absl::StatusOr<StepPlan::GroupSteps> Optimizer::GroupStepsWith(const StepOptions& options) const {
  const bool per_group = !options.group_overrides.empty();
  if (per_group && options.group_overrides.size() != groups_.size()) {
    return Error(reason::kInvalidOption, "the step has options for ",
                 options.group_overrides.size(), " groups, but the session has ", groups_.size());
  }
  for (const auto& option : options.overrides) {
    const auto has_it = [&](const Group& group) { return group.settings.HasOption(option.first); };
    if (std::ranges::none_of(groups_, has_it)) return settings().With(Options{option}).status();
  }
  StepPlan::GroupSteps steps;
  for (const auto& [standing, progress] : groups_) {
    const size_t group = steps.size();
    auto& [settings, lr] = steps.emplace_back(
        StepPlan::GroupStep{standing, standing.schedule().Rate(standing.lr(), progress)});
    Options overrides = per_group ? options.group_overrides[group] : Options();
    for (const auto& option : options.overrides) {
      if (standing.HasOption(option.first)) overrides.insert(option);
    }
    if (overrides.empty()) continue;
    STEPWELL_ASSIGN_OR_RETURN(settings, SettingsWith(group, overrides));
    if (overrides.contains("lr")) lr = settings.lr();
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      if (!settings.KeepsSlot(slot) || standing.KeepsSlot(slot)) continue;
      return Error(reason::kInvalidOption, "one step cannot turn ",
                   settings.rule().slots[slot].kept_if,
                   " on, because it needs state; set it on the session");
    }
  }
  return steps;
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
  if (repeat != matches.end()) return RepeatedName(role, repeat->tensor->name);
  return matches;
}

}  // namespace stepwell
