#include <cmath>

#include "core/kernels/kernels.h"
#include "tests/support/optimizers.h"
#include "tests/support/simd_targets.h"

namespace stepwell::testing {
namespace {

template <Real T>
double NormOf(const std::vector<T>& values) {
  return Norm(kDTypeOf<T>, reinterpret_cast<const std::byte*>(values.data()), values.size());
}

template <Real T>
void ExpectAccurateNorms(std::initializer_list<double> scales, double tolerance) {
  for (const size_t size : {1, 63, 64, 1000, 20'001}) {
    for (const double scale : scales) {
      std::vector<T> values = RandomValues<T>(size, size);
      long double sum = 0;
      for (T& value : values) {
        sum += static_cast<long double>(value) * value;
        value *= static_cast<T>(scale);
      }
      EXPECT_NEAR(NormOf(values) / scale / std::sqrt(sum), 1, tolerance) << size << " " << scale;
    }
  }
}

TEST(Norm, IsAccurateWhereSquaresOverflowOrVanish) {
  OnEveryTarget([] {
    ExpectAccurateNorms<float>({0x1p-100, 0x1p-60, 1, 0x1p66, 0x1p127}, 1e-6);
    ExpectAccurateNorms<double>({0x1p-990, 0x1p-500, 1, 0x1p520, 0x1p1010}, 1e-14);
  });
}

TEST(Norm, IsNanWhereverAnElementIsNotFinite) {
  OnEveryTarget([] {
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      for (const size_t place : {0, 17, 8191, 8192, 8200}) {
        std::vector<float> values(8201, 1);
        values[place] = bad;
        EXPECT_TRUE(std::isnan(NormOf(values))) << bad << " at " << place;
      }
    }
  });
}

TEST(Norm, OfNothingOrZerosIsZero) {
  EXPECT_EQ(NormOf(std::vector<double>()), 0);
  EXPECT_EQ(NormOf(std::vector<float>(100)), 0);
}

}  // namespace
}  // namespace stepwell::testing
