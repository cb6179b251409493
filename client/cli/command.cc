#include "client/cli/command.h"

#include <iostream>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "nlohmann/json.hpp"

namespace stepwell::cli {

CLI::App& AddCommand(CLI::App& parent, Invocation& invocation, const std::string& name,
                     const std::string& description, Action action) {
  CLI::App& command = *parent.add_subcommand(name, description);
  AddSharedFlags(command, invocation);
  if (action)
    command.callback([&invocation, action = std::move(action)] { invocation.action = action; });
  return command;
}

void AddSharedFlags(CLI::App& app, Invocation& invocation) {
  CLI::Option* server = app.add_option("--server", invocation.server, "HOST:PORT or unix:PATH");
  // Only at the top, so that the flag wins wherever it is typed.
  if (app.get_parent() == nullptr) server->envname("STEPWELL_SERVER");
  app.add_flag("--json", invocation.json, "Print the result as JSON");
}

CLI::Option* AddListFlag(CLI::App& command, const std::string& name,
                         std::vector<std::string>& values, const std::string& description) {
  return command.add_option(name, values, description)->allow_extra_args(false);
}

void PrintJson(const nlohmann::ordered_json& value) {
  std::cout << value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << "\n";
}

}  // namespace stepwell::cli
