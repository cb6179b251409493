#include <algorithm>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/command.h"
#include "core/error/error.h"
#include "nlohmann/json.hpp"
#include "proto/wire/polling.h"
#include "proto/wire/transport.h"

namespace stepwell::cli {
namespace {

// In reverse, as CLI11 takes them. It would read a formula such as "-cos(x)" as short flags, so
// that gets a space in front, which `minimize` takes off again.
std::vector<std::string> ArgumentsToParse(std::vector<std::string> words) {
  for (auto word = std::ranges::find(words, "minimize"); word != words.end(); ++word) {
    if (word->starts_with('-') && word->find_first_of("-0123456789", 1) != 1 && *word != "-h") {
      word->insert(0, 1, ' ');
    }
  }
  return {words.rbegin(), words.rend()};
}

int Run(int argc, char** argv) {
  CLI::App app("Optimizers as a service.", "stepwell");
  app.set_version_flag("--version", "stepwell " STEPWELL_VERSION);
  app.require_subcommand(1);
  Invocation invocation;
  AddSharedFlags(app, invocation);
  AddRunCommands(app, invocation);
  AddSessionsCommands(app, invocation);
  AddBenchCommand(app, invocation);
  AddHealthCommand(app, invocation);
  try {
    app.parse(ArgumentsToParse({argv + 1, argv + argc}));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitSuccess : kExitUsage;
  }

  absl::StatusOr<int> outcome = invocation.action();
  if (outcome.ok() && !std::cout.flush()) outcome = absl::ErrnoToStatus(errno, "cannot print");
  if (outcome.ok()) return *outcome;
  const std::string message(outcome.status().message());
  std::cerr << "stepwell: " << message << "\n";
  if (invocation.json) PrintJson({{"error", message}, {"reason", ReasonOf(outcome.status())}});
  return HasReason(outcome.status(), kUsage) ? kExitUsage : kExitError;
}

}  // namespace
}  // namespace stepwell::cli

int main(int argc, char** argv) {
  stepwell::KeepFreedMemory();
  stepwell::PollOnCallingThreads();
  stepwell::SkipDeadlockDetection();
  try {
    return stepwell::cli::Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "stepwell: " << error.what() << "\n";
    return stepwell::cli::kExitError;
  }
}
