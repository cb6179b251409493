#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace stepwell {

// A file's text, made safe for protobuf, XML and terminals: a control character becomes a space,
// and a byte that is not UTF-8 becomes U+FFFD. Past `limit` characters it ends in an ellipsis.
std::string Printable(absl::string_view text, size_t limit = absl::string_view::npos);

}  // namespace stepwell
