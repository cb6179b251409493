#pragma once

#include <cstdint>
#include <cstdlib>

namespace stepwell::testing {

// The robustness tests take their short form unless STEPWELL_LONG_TESTS is set.
template <class T>
T ShortOrLong(T short_form, T long_form) {
  return std::getenv("STEPWELL_LONG_TESTS") == nullptr ? short_form : long_form;
}

// STEPWELL_TEST_SEED, or 1.
inline uint64_t TestSeed() {
  const char* seed = std::getenv("STEPWELL_TEST_SEED");
  return seed == nullptr ? 1 : std::strtoull(seed, nullptr, 10);
}

}  // namespace stepwell::testing
