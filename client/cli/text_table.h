#pragma once

#include <string>
#include <vector>

namespace stepwell::cli {

// Rows of one length.
using Cells = std::vector<std::vector<std::string>>;

// Lines them up in columns, with no character that a terminal would act on.
std::string Align(const Cells& rows);

}  // namespace stepwell::cli
