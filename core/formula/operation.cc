#include "core/formula/operation.h"

#include <cmath>
#include <limits>
#include <utility>

namespace stepwell {

std::optional<Op> FindFunction(absl::string_view name) {
  static constexpr std::pair<absl::string_view, Op> kFunctions[] = {
      {"abs", Op::kAbs},     {"sign", Op::kSign},       {"sqrt", Op::kSqrt},
      {"exp", Op::kExp},     {"expm1", Op::kExpm1},     {"log", Op::kLog},
      {"ln", Op::kLog},      {"log1p", Op::kLog1p},     {"log2", Op::kLog2},
      {"log10", Op::kLog10}, {"sigmoid", Op::kSigmoid}, {"erf", Op::kErf},
      {"erfc", Op::kErfc},   {"sin", Op::kSin},         {"cos", Op::kCos},
      {"tan", Op::kTan},     {"asin", Op::kAsin},       {"acos", Op::kAcos},
      {"atan", Op::kAtan},   {"arcsin", Op::kAsin},     {"arccos", Op::kAcos},
      {"arctan", Op::kAtan}, {"sinh", Op::kSinh},       {"cosh", Op::kCosh},
      {"tanh", Op::kTanh},   {"asinh", Op::kAsinh},     {"acosh", Op::kAcosh},
      {"atanh", Op::kAtanh}, {"pow", Op::kPower},       {"min", Op::kMin},
      {"max", Op::kMax},     {"atan2", Op::kAtan2}};
  for (const auto& [known, op] : kFunctions) {
    if (known == name) return op;
  }
  return std::nullopt;
}

double Apply(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::kCopy: return a;
    case Op::kNegate: return -a;
    case Op::kAbs: return std::abs(a);
    case Op::kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Op::kSqrt: return std::sqrt(a);
    case Op::kExp: return std::exp(a);
    case Op::kExpm1: return std::expm1(a);
    case Op::kLog: return std::log(a);
    case Op::kLog1p: return std::log1p(a);
    case Op::kLog2: return std::log2(a);
    case Op::kLog10: return std::log10(a);
    case Op::kSigmoid: return 1 / (1 + std::exp(-a));
    case Op::kErf: return std::erf(a);
    case Op::kErfc: return std::erfc(a);
    case Op::kSin: return std::sin(a);
    case Op::kCos: return std::cos(a);
    case Op::kTan: return std::tan(a);
    case Op::kAsin: return std::asin(a);
    case Op::kAcos: return std::acos(a);
    case Op::kAtan: return std::atan(a);
    case Op::kSinh: return std::sinh(a);
    case Op::kCosh: return std::cosh(a);
    case Op::kTanh: return std::tanh(a);
    case Op::kAsinh: return std::asinh(a);
    case Op::kAcosh: return std::acosh(a);
    case Op::kAtanh: return std::atanh(a);
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kDivide: return a / b;
    case Op::kPower: return std::pow(a, b);
    case Op::kMin: return a < b || std::isnan(a) ? a : b;
    case Op::kMax: return a > b || std::isnan(a) ? a : b;
    case Op::kAtan2: return std::atan2(a, b);
    case Op::kChain: return a == 0 || b == 0 ? 0 : a * b;
    case Op::kConstant: case Op::kName: case Op::kParameter: case Op::kColumn: break;
  }
  // clang-format on
  return std::numeric_limits<double>::quiet_NaN();
}

}  // namespace stepwell
