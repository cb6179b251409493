#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/optimizer/initializer.h"
#include "core/optimizer/parameter.h"
#include "core/rules/settings.h"

namespace stepwell {

inline constexpr size_t kMaxTensors = 20'000;
inline constexpr size_t kMaxGroups = 1'000;

absl::Status CheckTensorCount(size_t count);

using BoundsByName = std::map<std::string, Bounds>;

// What is done to the gradients before any rule sees them, in this order.
struct Clipping {
  // Each element is kept within plus and minus this.
  std::optional<double> value;
  // All of them together are scaled down to this norm.
  std::optional<double> norm;
};

// Some tensors, and the rule that updates them.
struct GroupSpec {
  OptimizerSpec optimizer;
  // May be left empty in the only group.
  std::vector<std::string> names;
};

// A parameter whose starting values are made in place.
struct GeneratedTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  Initializer initializer;
};

// An optimizer as users ask for it, but for the starting values that they give.
struct Configuration {
  std::vector<GroupSpec> groups;
  BoundsByName bounds;
  Clipping clipping;
  std::vector<GeneratedTensor> generated;
};

struct Group {
  Settings settings;
  ScheduleProgress progress;
};

// All of an optimizer but its elements: enough to check and to size it before allocating.
struct Blueprint {
  // Checked. The generated tensors follow the given ones.
  static absl::StatusOr<Blueprint> For(const Configuration& configuration,
                                       absl::Span<const TensorView> given);

  absl::Status Check() const;

  // The size of all values and slots. It must have passed Check.
  size_t ArrayBytes() const;

  std::vector<Group> groups;
  Clipping clipping;
  std::vector<ParameterInfo> parameters;
};

}  // namespace stepwell
