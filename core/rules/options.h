#pragma once

#include <map>
#include <string>
#include <variant>

namespace stepwell {

// A number, a switch such as `amsgrad`, or a choice such as `form`.
using OptionValue = std::variant<double, bool, std::string>;
using Options = std::map<std::string, OptionValue>;

// A rule and its options as users name them: {"adadelta", {{"rho", 0.9}}}.
struct OptimizerSpec {
  std::string rule;
  Options options;

  bool operator==(const OptimizerSpec&) const = default;
};

}  // namespace stepwell
