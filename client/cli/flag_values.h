#pragma once

// The flags that name things and give them values. Each may be repeated, or hold a list with
// commas.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/optimizer/optimizer.h"
#include "core/rules/options.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::cli {

using FlagValues = std::vector<std::string>;

// A finite number as C or Fortran prints it: 1e-3, +1.0D-3, or 1.0-100.
std::optional<double> ParseNumber(absl::string_view text);

// --start x1=0,x2=0, in the order typed.
absl::StatusOr<std::vector<std::pair<std::string, double>>> ParseStart(const FlagValues& values);

// --bounds x1=-1:1,x2=:0
absl::StatusOr<BoundsByName> ParseBounds(const FlagValues& values);

// --optimizer a,b with --set lr=0.1 for all of them, and --set a.lr=0.5 for one.
absl::StatusOr<std::vector<OptimizerSpec>> ParseOptimizers(const FlagValues& rules,
                                                           const FlagValues& settings);
// The same, where there can be only one.
absl::StatusOr<OptimizerSpec> ParseOptimizer(const std::string& rule, const FlagValues& settings);

// --schedule cosine:steps=100,warmup_steps=10, or piecewise:100=0.1,200=0.01. Nothing, if empty.
absl::StatusOr<std::optional<ScheduleSpec>> ParseSchedule(const std::string& value);

// --durability every-step|checkpoint
absl::StatusOr<v1::Durability> ParseDurability(const std::string& value);

}  // namespace stepwell::cli
