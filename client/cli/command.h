#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "core/error/reasons.h"
#include "nlohmann/json_fwd.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace stepwell::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitError = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitNotConverged = 3;

// Every option that we or the server find fault with was typed as a flag. It exits with kExitUsage.
inline constexpr Reason kUsage = reason::kInvalidOption;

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

// Adds a command that runs `action` if it is the one typed.
CLI::App& AddCommand(CLI::App& parent, Invocation& invocation, const std::string& name,
                     const std::string& description, Action action);

// They may be typed before or after any command.
void AddSharedFlags(CLI::App& app, Invocation& invocation);

// Prints one line.
void PrintJson(const nlohmann::ordered_json& value);

void AddRunCommands(CLI::App& app, Invocation& invocation);
void AddSessionsCommands(CLI::App& app, Invocation& invocation);
void AddHealthCommand(CLI::App& app, Invocation& invocation);
void AddBenchCommand(CLI::App& app, Invocation& invocation);
void AddCompletionCommand(CLI::App& app, Invocation& invocation);

}  // namespace stepwell::cli
