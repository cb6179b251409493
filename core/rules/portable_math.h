#pragma once

// Functions made of + - * / alone, so that their bits are the same on every system. Those of the C
// library are not. Each is good to a few units in the last place.

#include <cstdint>

namespace stepwell {

constexpr double Power(double base, uint64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

namespace portable {

// For x above 0.
double Log(double x);
// For a base in [0, 1] and an exponent of at least 0.
double Pow(double base, double exponent);
// cos(pi * x), for x in [0, 1].
double CosPi(double x);

}  // namespace portable
}  // namespace stepwell
