#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace stepwell::csv {

// How a file writes its numbers.
struct NumberStyle {
  char decimal = '.';
  // The user named the decimal mark, so in "1,234" or "1.234" the other mark groups thousands.
  bool certain = false;
};

// The finite number that a cell holds, if it holds one. Takes a leading plus, the typographic
// minus, Fortran's D exponent, grouped thousands, and true and false as 1 and 0.
std::optional<double> ReadNumber(absl::string_view cell, NumberStyle style);

// Whether a cell is one of the usual marks for a missing value: empty, NA, NaN, ?, *** and so on.
bool IsMissingMark(absl::string_view cell);

// Whether a cell is a number under either decimal mark.
bool IsNumberInSomeStyle(absl::string_view cell);

}  // namespace stepwell::csv
