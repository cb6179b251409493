#pragma once

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace stepwell::testing {

// Runs `test` once on each SIMD target that was compiled and that the CPU has.
template <class Test>
void OnEveryTarget(Test test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace stepwell::testing
