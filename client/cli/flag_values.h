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

namespace stepwell::cli {

using FlagValues = std::vector<std::string>;

// The pieces between the commas.
std::vector<std::string> Items(const FlagValues& values);

// A name and the text of its value.
using Assignment = std::pair<std::string, std::string>;

// Splits each NAME=VALUE. No name may come twice.
absl::StatusOr<std::vector<Assignment>> Assignments(absl::string_view flag,
                                                    const std::vector<std::string>& items);

// A finite number as C or Fortran prints it: 1e-3, +1.0D-3, or 1.0-100.
std::optional<double> ParseNumber(absl::string_view text);

// --start x1=0,x2=0, in the order typed.
absl::StatusOr<std::vector<std::pair<std::string, double>>> ParseStart(const FlagValues& values);

// --bounds x1=-1:1,x2=:0
absl::StatusOr<BoundsByName> ParseBounds(const FlagValues& values);

// --schedule cosine:steps=100,warmup_steps=10, or piecewise:100=0.1,200=0.01. Nothing, if empty.
absl::StatusOr<std::optional<ScheduleSpec>> ParseSchedule(const std::string& value);

}  // namespace stepwell::cli
