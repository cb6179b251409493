#pragma once

// A session as a safetensors file: an 8-byte length, a JSON header, and the arrays.
//
// The arrays are named "parameter/NAME" and "state/SLOT/NAME". The header's metadata holds the
// session's description as JSON, and the XXH3-128 of the whole file with that field all zeros.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/sessions/session.h"

namespace stepwell::server {

// Borrows the session.
class SafetensorsWriter {
 public:
  explicit SafetensorsWriter(const Session& session);

  size_t size() const;
  void Write(std::span<std::byte> file) const;

 private:
  const Session& session_;
  std::string header_;
  std::vector<size_t> offsets_;
};

// A session with a new incarnation and no writers. Fails as INVALID_FILE. It allocates about as
// much as the file's size, whatever the file says.
absl::StatusOr<Session> ReadSafetensors(std::span<const std::byte> file);

}  // namespace stepwell::server
