#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "absl/strings/string_view.h"

namespace stepwell {

// The insertions, deletions, replacements and swaps of neighbours that turn one text into the
// other, ignoring ASCII case.
size_t EditDistance(absl::string_view a, absl::string_view b);

// Ends a message about an unknown name: `; did you mean "rho"?`, or else the first few choices.
std::string Suggest(absl::string_view unknown, std::span<const absl::string_view> choices);

}  // namespace stepwell
