#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::server {

inline constexpr uint32_t kMaxWorkers = 10'000;

// Checks the settings, and fills in their defaults.
absl::StatusOr<v1::SessionSettings> ResolveSettings(v1::SessionSettings settings);

}  // namespace stepwell::server
