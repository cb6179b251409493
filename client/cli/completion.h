#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"

namespace stepwell::cli {

// A shell asks for completions by running `stepwell __complete WORD...`.
inline constexpr absl::string_view kCompleteCommand = "__complete";

// What the last of the words may grow into, by the parser's own definitions: a command, a flag, or
// one of the {choices} in a flag's help. With none, the shell offers files.
std::vector<std::string> Completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace stepwell::cli
