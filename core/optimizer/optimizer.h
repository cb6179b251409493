#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/optimizer/blueprint.h"
#include "core/optimizer/parameter.h"
#include "core/optimizer/step_plan.h"
#include "core/tensor/tensor_view.h"

namespace stepwell {

// New state for one parameter. A slot that is left out keeps its values.
struct StateView {
  absl::string_view name;
  uint64_t steps = 0;
  std::vector<TensorView> slots;
};

// Named parameters, their state, and the rules that update them. Not thread-safe.
//
//   auto optimizer = Optimizer::Create({"adadelta", {{"rho", 0.9}}}, {{"x", start}});
//   optimizer->Step({{"x", gradient}});
//   optimizer->Values<double>("x");
//
// A change that fails has changed nothing, and no NaN or infinity is ever stored. Each change is
// planned and then applied, so that a caller can log it in between. A plan borrows its arguments,
// and is void once another has been applied.
class Optimizer {
 public:
  struct Plan {
    void operator()() const { apply(); }

    std::function<void()> apply;
    // The most that it adds to ArrayBytes().
    size_t added_bytes = 0;
  };

  // With one rule for every tensor.
  static absl::StatusOr<Optimizer> Create(const OptimizerSpec& spec,
                                          absl::Span<const TensorView> parameters,
                                          const BoundsByName& bounds = {});
  static absl::StatusOr<Optimizer> Configure(const Configuration& configuration,
                                             absl::Span<const TensorView> parameters);
  // `fill` is given each array in the order of Arrays(). What it writes is checked.
  static absl::StatusOr<Optimizer> Restore(
      Blueprint blueprint, absl::FunctionRef<absl::Status(std::span<std::byte>)> fill);

  // Takes over parameters that were cloned from an optimizer with these groups, and checks their
  // elements.
  static absl::StatusOr<Optimizer> Adopt(std::vector<Group> groups, Clipping clipping,
                                         std::vector<Parameter> parameters);

  Optimizer Clone() const;

  // A parameter with no gradient keeps its values and its state.
  absl::Status Step(absl::Span<const TensorView> gradients, const Options& overrides = {});

  absl::StatusOr<StepPlan> PlanStep(absl::Span<const TensorView> gradients,
                                    const StepOptions& options);
  absl::StatusOr<Plan> PlanSetParameters(absl::Span<const TensorView> parameters,
                                         absl::Span<const StateView> state = {});
  // In one group, or in all that use the rule. A slot that the new options keep starts afresh, and
  // one that they do not is dropped. A new schedule starts from its beginning.
  absl::StatusOr<Plan> PlanSetOptions(const OptimizerSpec& changes,
                                      std::optional<size_t> group = std::nullopt);
  // Of every parameter, if `names` is empty. Schedules go on.
  absl::StatusOr<Plan> PlanResetState(absl::Span<const absl::string_view> names);

  const std::vector<Group>& groups() const { return groups_; }
  const Clipping& clipping() const { return clipping_; }
  // The first group's.
  const Settings& settings() const { return groups_[0].settings; }
  const Settings& SettingsOf(const Parameter& parameter) const {
    return groups_[parameter.group].settings;
  }

  // In the order of creation.
  const std::vector<Parameter>& parameters() const { return parameters_; }
  // Each parameter's values, followed by the slots that it keeps.
  std::vector<std::span<const std::byte>> Arrays() const;
  size_t ArrayBytes() const { return array_bytes_; }

  absl::StatusOr<const Parameter*> Find(absl::string_view name) const;
  // Every parameter, if `names` is empty.
  absl::StatusOr<std::vector<const Parameter*>> Select(
      absl::Span<const absl::string_view> names) const;

  // Empty unless there is such a parameter, of type T.
  template <Real T>
  std::span<const T> Values(absl::string_view name) const {
    const auto found = Find(name);
    if (!found.ok() || (*found)->dtype != kDTypeOf<T>) return {};
    return (*found)->values.template as<const T>();
  }

 private:
  Optimizer(std::vector<Group> groups, Clipping clipping, std::vector<Parameter> parameters);

  void CountBytes();
  Parameter& Mutable(const Parameter* parameter) {
    return parameters_[parameter - parameters_.data()];
  }

  // In optimizer_changes.cc.
  absl::StatusOr<Settings> SettingsWith(size_t group, const Options& changes) const;
  absl::StatusOr<StepPlan::GroupSteps> GroupStepsWith(const StepOptions& options) const;
  // In the order of creation, so that the order of a request cannot change any bits.
  absl::StatusOr<Matches> MatchByName(absl::string_view role, absl::Span<const TensorView> tensors);

  std::vector<Group> groups_;
  Clipping clipping_;
  std::vector<Parameter> parameters_;
  absl::flat_hash_map<std::string, size_t> index_by_name_;
  // The narrowest dtype in each group, which its options must suit.
  std::vector<DType> precisions_;
  size_t array_bytes_ = 0;
};

}  // namespace stepwell
