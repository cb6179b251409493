#include "client/cli/command.h"

#include <fstream>
#include <iostream>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "nlohmann/json.hpp"

namespace stepwell::cli {
namespace {

constexpr char kConnecting[] = "Connecting";

std::string FirstToken(const std::string& path) {
  std::ifstream file(path);
  for (std::string word; file >> word; std::getline(file, word)) {
    if (word.front() != '#' && word != "quota") return word;
  }
  throw CLI::ValidationError("--token-file", "cannot read a token from " + path);
}

}  // namespace

CLI::App& AddCommand(CLI::App& parent, Invocation& invocation, const std::string& name,
                     const std::string& description, Action action) {
  CLI::App& command = *parent.add_subcommand(name, description);
  AddSharedFlags(command, invocation);
  if (action)
    command.callback([&invocation, action = std::move(action)] { invocation.action = action; });
  return command;
}

void AddSharedFlags(CLI::App& app, Invocation& invocation) {
  const auto add = [&app](const std::string& flag, auto& value, const std::string& description,
                          const std::string& variable) {
    CLI::Option* option = app.add_option(flag, value, description)->group(kConnecting);
    // Only at the top, so that the flag wins wherever it is typed.
    if (app.get_parent() == nullptr) option->envname("STEPWELL_" + variable);
  };
  ClientOptions& client = invocation.client;
  add("--server", invocation.server, "HOST:PORT or unix:PATH", "SERVER");
  add("--token", client.token, "Other users can see a flag, but not the variable", "TOKEN");
  app.add_option_function<std::string>(
         "--token-file", [&client](const std::string& path) { client.token = FirstToken(path); },
         "A file whose first word is the token")
      ->group(kConnecting);
  app.add_flag("--tls", client.tls, "Use TLS, trusting the system's authorities")
      ->group(kConnecting);
  add("--tls-ca", client.tls_ca, "Use TLS, trusting these authorities", "TLS_CA");
  add("--tls-client-cert", client.tls_client_cert, "For mutual TLS", "TLS_CLIENT_CERT");
  add("--tls-client-key", client.tls_client_key, "Its private key", "TLS_CLIENT_KEY");
  add("--tls-server-name", client.tls_server_name, "The name in the server's certificate",
      "TLS_SERVER_NAME");
  app.add_flag("--insecure", client.insecure, "Send the token beyond loopback without TLS")
      ->group(kConnecting);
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
