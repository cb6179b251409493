#pragma once

#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Each *_fuzzer.cc defines Samples and Exercise.
namespace stepwell::fuzz {

// Valid inputs to start from.
std::vector<std::string> Samples();

// Parses any bytes. Returns whether they were accepted.
bool Exercise(absl::string_view input);

inline void Require(bool holds, absl::string_view property) {
  if (holds) return;
  std::cerr << "it should hold that " << property << "\n";
  std::abort();
}

inline std::span<const std::byte> AsBytes(absl::string_view text) {
  return std::as_bytes(std::span(text.data(), text.size()));
}

}  // namespace stepwell::fuzz
