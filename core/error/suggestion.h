#pragma once

#include <span>
#include <string>

#include "absl/strings/string_view.h"

namespace stepwell {

// Ends a message about an unknown name: `; did you mean "rho"?`, or else the first few choices.
std::string Suggest(absl::string_view unknown, std::span<const absl::string_view> choices);

}  // namespace stepwell
