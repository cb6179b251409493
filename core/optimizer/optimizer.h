#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/optimizer/parameter.h"
#include "core/optimizer/step_plan.h"
#include "core/rules/settings.h"
#include "core/tensor/tensor_view.h"

namespace stepwell {

inline constexpr size_t kMaxTensors = 20'000;

absl::Status CheckTensorCount(size_t count);

using BoundsByName = std::map<std::string, Bounds>;

// Named parameters, their state, and the rule that updates them. Not thread-safe.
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
  using Plan = std::function<void()>;

  static absl::StatusOr<Optimizer> Create(const OptimizerSpec& spec,
                                          absl::Span<const TensorView> parameters,
                                          const BoundsByName& bounds = {});

  // Takes over parameters that were allocated for `settings` and filled in, and checks them.
  static absl::StatusOr<Optimizer> Restore(const Settings& settings,
                                           std::vector<Parameter> parameters);

  Optimizer Clone() const;

  // A parameter with no gradient keeps its values and its state.
  absl::Status Step(absl::Span<const TensorView> gradients, const Options& overrides = {});

  absl::StatusOr<StepPlan> PlanStep(absl::Span<const TensorView> gradients,
                                    const StepOptions& options);
  absl::StatusOr<Plan> PlanSetParameters(absl::Span<const TensorView> parameters);
  // A slot that the new options keep starts afresh, and one that they do not is dropped.
  absl::StatusOr<Plan> PlanSetOptions(const Options& changes);
  // Of every parameter, if `names` is empty.
  absl::StatusOr<Plan> PlanResetState(absl::Span<const absl::string_view> names);

  const Settings& settings() const { return settings_; }
  // In the order of creation.
  const std::vector<Parameter>& parameters() const { return parameters_; }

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
  explicit Optimizer(const Settings& settings) : settings_(settings) {}

  absl::Status Add(Parameter parameter);
  Parameter& Mutable(const Parameter* parameter) {
    return parameters_[parameter - &parameters_[0]];
  }
  absl::StatusOr<Settings> SettingsWith(const Options& changes) const;
  // In the order of creation, so that the order of a request cannot change any bits.
  absl::StatusOr<Matches> MatchByName(absl::string_view role, absl::Span<const TensorView> tensors);

  Settings settings_;
  std::vector<Parameter> parameters_;
  absl::flat_hash_map<std::string, size_t> index_by_name_;
  bool has_float32_ = false;
};

}  // namespace stepwell
