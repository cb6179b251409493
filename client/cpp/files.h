#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "absl/status/statusor.h"
#include "core/tensor/buffer.h"

namespace stepwell {

absl::StatusOr<Buffer> ReadWholeFile(const std::filesystem::path& path);

// After a crash at any moment, the path holds its old contents or all of the new. The file is for
// its owner alone.
absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::byte> bytes);

}  // namespace stepwell
