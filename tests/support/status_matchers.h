#pragma once

#include <string>

#include "core/error/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stepwell::testing {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <class T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr that failed for `reason`, with `text` in its message.
MATCHER_P2(Fails, reason, text,
           "fails as " + std::string(reason.name) + ", saying " + Quote(text)) {
  const absl::Status& status = StatusOf(arg);
  *result_listener << status;
  return HasReason(status, reason) && status.message().find(text) != absl::string_view::npos;
}

}  // namespace stepwell::testing

#define EXPECT_OK(...) EXPECT_EQ(::stepwell::testing::StatusOf(__VA_ARGS__), absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::stepwell::testing::StatusOf(__VA_ARGS__), absl::OkStatus())

#define STEPWELL_ASSERT_OK_AND_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                             \
  ASSERT_OK(result);                                       \
  target = *std::move(result)
#define ASSERT_OK_AND_ASSIGN(target, ...) \
  STEPWELL_ASSERT_OK_AND_ASSIGN(STEPWELL_JOIN(result_, __LINE__), target, __VA_ARGS__)
