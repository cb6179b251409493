#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/kernels/kernels.h"
#include "gmock/gmock.h"
#include "tests/support/simd_targets.h"

namespace stepwell::testing {
namespace {

template <class To, class From>
std::vector<To> Converted(DType from, const std::vector<From>& source, DType to) {
  std::vector<To> target(source.size());
  Convert(from, reinterpret_cast<const std::byte*>(source.data()), to,
          reinterpret_cast<std::byte*>(target.data()), source.size());
  return target;
}

struct NarrowFormat {
  DType dtype;
  int fraction_bits;
  int bias;

  uint16_t Infinity() const { return (2 * bias + 1) << fraction_bits; }

  // From the definition of the format. Infinity counts as the next power of two.
  double ValueOf(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    return std::ldexp(exponent == 0 ? fraction : fraction + (1 << fraction_bits),
                      std::max(exponent, 1) - bias - fraction_bits);
  }
};
constexpr NarrowFormat kFormats[] = {{DType::kFloat16, 10, 15}, {DType::kBFloat16, 7, 127}};

template <Real T>
void ExpectExactWidening(const NarrowFormat& format) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<T> wide = Converted<T>(format.dtype, all, kDTypeOf<T>);
  for (int bits = 0; bits < format.Infinity(); ++bits) {
    ASSERT_EQ(wide[bits], format.ValueOf(bits)) << bits;
    ASSERT_EQ(wide[bits | 0x8000], -format.ValueOf(bits)) << bits;
  }
  EXPECT_EQ(wide[format.Infinity()], INFINITY);
  for (int bits = format.Infinity() + 1; bits < 0x8000; ++bits) ASSERT_TRUE(std::isnan(wide[bits]));
}

// Tries each narrow value, and each midpoint with its two neighbours.
template <Real T>
void ExpectNearestEven(const NarrowFormat& format) {
  std::vector<T> inputs = {INFINITY, std::numeric_limits<T>::max()};
  std::vector<uint16_t> expected = {format.Infinity(), format.Infinity()};
  for (int bits = 0; bits < format.Infinity(); ++bits) {
    const auto middle = static_cast<T>((format.ValueOf(bits) + format.ValueOf(bits + 1)) / 2);
    const T above = std::nextafter(middle, T{INFINITY});
    inputs.insert(inputs.end(), {static_cast<T>(format.ValueOf(bits)), std::nextafter(middle, T{0}),
                                 middle, above, -above});
    for (const int rounded : {bits, bits, bits + bits % 2, bits + 1, (bits + 1) | 0x8000}) {
      expected.push_back(rounded);
    }
  }
  EXPECT_TRUE(Converted<uint16_t>(kDTypeOf<T>, inputs, format.dtype) == expected);
  const uint16_t nan = Converted<uint16_t>(kDTypeOf<T>, std::vector<T>{NAN}, format.dtype)[0];
  EXPECT_GT(nan & 0x7FFF, format.Infinity());
}

TEST(Convert, WidensEveryNarrowValueExactly) {
  OnEveryTarget([] {
    for (const NarrowFormat& format : kFormats) {
      ExpectExactWidening<float>(format);
      ExpectExactWidening<double>(format);
    }
  });
}

TEST(Convert, NarrowsToNearestEvenInOneRounding) {
  OnEveryTarget([] {
    for (const NarrowFormat& format : kFormats) {
      ExpectNearestEven<float>(format);
      ExpectNearestEven<double>(format);
    }
  });
}

}  // namespace
}  // namespace stepwell::testing
