#pragma once

// The file that --token-file names:
//
//   TOKEN [namespace=NAME] [access=read-write|read-only|metrics]
//   quota [namespace=NAME] [sessions=N] [bytes=SIZE] [runs=N] [memory=SIZE]

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepwell::server {

// Holds every session of a server without tokens.
inline constexpr char kDefaultNamespace[] = "default";

enum class Access { kReadWrite, kReadOnly, kMetrics };

struct Rights {
  std::string space = kDefaultNamespace;
  Access access = Access::kReadWrite;

  bool operator==(const Rights&) const = default;
};

struct Quota {
  uint64_t sessions = 100'000;
  // Of the sessions' parameters and state.
  uint64_t bytes = uint64_t{16} << 30;
  // Runs and uploads at once.
  uint64_t runs = 16;
  // Unset: an equal share of what the namespaces that set it leave.
  std::optional<uint64_t> memory;
};

// By namespace.
using Quotas = std::map<std::string, Quota>;

struct TokenFile {
  std::map<std::string, Rights> tokens;
  // Of every namespace that has a token.
  Quotas quotas;
};

// A failure names the line, but quotes none of it, since any word may be a token.
absl::StatusOr<TokenFile> ParseTokenFile(absl::string_view text);

}  // namespace stepwell::server
