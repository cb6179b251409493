#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace stepwell {

// clang-format off
enum class Op : uint8_t {
  // Leaves. A name becomes a parameter, a column or a constant once its meaning is known.
  kConstant, kName, kParameter, kColumn,
  // One operand.
  kCopy, kNegate, kAbs, kSign, kSqrt, kExp, kExpm1, kLog, kLog1p, kLog2, kLog10, kSigmoid,
  kErf, kErfc, kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh,
  // Two operands.
  kAdd, kSubtract, kMultiply, kDivide, kPower, kMin, kMax, kAtan2,
  // A product in which zero wins over infinity and NaN. With it, the chain rule gives a*x^b and
  // sqrt(a*x) their derivatives on a row where x is 0.
  kChain,
};
// clang-format on

constexpr int Arity(Op op) {
  if (op < Op::kCopy) return 0;
  return op < Op::kAdd ? 1 : 2;
}

// The function that a formula calls by this name.
std::optional<Op> FindFunction(absl::string_view name);

// An operation with one operand ignores `b`.
double Apply(Op op, double a, double b);

}  // namespace stepwell
