#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace stepwell {

// A number, a switch such as `amsgrad`, or a choice such as `form`.
struct OptionValue : std::variant<double, bool, std::string> {
  using variant::variant;
  // So that {"lr", 1} compiles.
  OptionValue(int number) : variant(static_cast<double>(number)) {}
};
using Options = std::map<std::string, OptionValue>;

// How the rate changes from step to step: {"cosine", {{"steps", 100}, {"warmup_steps", 10}}}.
struct ScheduleSpec {
  std::string kind;
  std::map<std::string, double> options;
  // For "piecewise": from each boundary on, the rate is lr times its factor.
  std::vector<uint64_t> boundaries;
  std::vector<double> factors;

  bool operator==(const ScheduleSpec&) const = default;
};

// A rule and its options as users name them: {"adadelta", {{"rho", 0.9}}}.
struct OptimizerSpec {
  std::string rule;
  Options options;
  std::optional<ScheduleSpec> schedule;

  bool operator==(const OptimizerSpec&) const = default;
};

}  // namespace stepwell
