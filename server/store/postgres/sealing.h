#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/store/record_stream.h"
#include "server/store/store.h"

// What the `sealed` columns hold.
//
// A session's parts form a chain. Each is sealed with the link that the one before it holds, or 0
// for the first, and the last holds the session's token. So a server can add to the chain knowing
// only the token, and a part that is missing, stale or out of place fails its checksum.
namespace stepwell::server::postgres {

// In microseconds since 1970, or 0 for never.
uint64_t ExpiryOf(const Head& head);

std::string SealHead(const Head& head);
std::optional<Head> UnsealHead(absl::string_view name, uint64_t token, absl::string_view row);

// Cuts a commit into sealed parts. Borrows the commit.
class PartSealer {
 public:
  explicit PartSealer(const Commit& commit);

  uint64_t bytes_left() const { return cutter_.bytes_left(); }
  std::string Next(size_t part_bytes);

 private:
  RecordCutter cutter_;
  uint64_t link_;
  uint64_t token_;
};

// The bytes of the part that follows `link`, which moves on. Nothing if this is not that part.
std::optional<absl::string_view> UnsealPart(absl::string_view row, uint64_t& link);

}  // namespace stepwell::server::postgres
