#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "core/error/reasons.h"
#include "nlohmann/json_fwd.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace stepwell::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitError = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitNotConverged = 3;

// A flag's value is wrong in a way that the parser cannot see. It exits with kExitUsage.
inline constexpr Reason kUsage{absl::StatusCode::kInvalidArgument, "USAGE"};

// Does a command's work, and returns the exit status.
using Action = std::function<absl::StatusOr<int>()>;

// What every command shares.
struct Invocation {
  // Empty if none was named.
  std::string server;
  // How to reach it. A private server needs none of this.
  ClientOptions client;
  bool json = false;
  // That of the command that was typed.
  Action action;
};

// Adds a command that takes the shared flags, and that runs `action` if it is the one typed.
CLI::App& AddCommand(CLI::App& parent, Invocation& invocation, const std::string& name,
                     const std::string& description, Action action);

void AddSharedFlags(CLI::App& app, Invocation& invocation);

// A flag that may be repeated, and that takes one word each time.
CLI::Option* AddListFlag(CLI::App& command, const std::string& name,
                         std::vector<std::string>& values, const std::string& description);

// Prints one line.
void PrintJson(const nlohmann::ordered_json& value);

void AddRunCommands(CLI::App& app, Invocation& invocation);
void AddSessionsCommands(CLI::App& app, Invocation& invocation);
void AddHealthCommand(CLI::App& app, Invocation& invocation);
void AddBenchCommand(CLI::App& app, Invocation& invocation);

}  // namespace stepwell::cli
