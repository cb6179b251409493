#pragma once

#include <filesystem>

#include "client/cli/process/temporary_folder.h"

namespace stepwell::testing {

// A path in the checkout.
std::filesystem::path SourcePath(const std::filesystem::path& relative);

// A program of this build, such as "stepwell-server".
std::filesystem::path ProgramPath(const std::filesystem::path& name);

// A path in the public data sets beside the checkout. Tests skip themselves if it does not exist.
std::filesystem::path PublicDataPath(const std::filesystem::path& relative);

}  // namespace stepwell::testing
