#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace stepwell::testing {

// The files of a folder: their bytes, by name.
using FolderImage = std::map<std::string, std::string>;

FolderImage ReadFolder(const std::filesystem::path& folder);

// Adds the files to a folder that exists.
void WriteFolder(const FolderImage& image, const std::filesystem::path& folder);

uintmax_t FolderBytes(const std::filesystem::path& folder);

// Waits up to a minute, as a store gives back space in the background.
bool ShrinksTo(const std::filesystem::path& folder, uintmax_t bytes);

}  // namespace stepwell::testing
