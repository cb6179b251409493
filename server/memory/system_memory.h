#pragma once

#include <cstddef>
#include <filesystem>

namespace stepwell::server {

// The most memory that this process can have: the machine's, or less if one of its control groups
// says so. /proc and /sys are looked for under `root`.
size_t AvailableMemory(const std::filesystem::path& root = "/");

}  // namespace stepwell::server
