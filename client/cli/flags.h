#pragma once

// Declares the kinds of flag that several commands have.

#include <string>
#include <utility>
#include <vector>

#include "CLI/App.hpp"
#include "client/cli/flag_values.h"
#include "stepwell/v1/session.pb.h"

namespace stepwell::cli {

// A flag that may be repeated, and that takes one word of this `form` each time.
CLI::Option* AddListFlag(CLI::App& command, const std::string& name, FlagValues& values,
                         const std::string& form, const std::string& description);

// Sets `value` to the choice that is named, and until then to the first.
template <class T>
CLI::Option* AddChoice(CLI::App& command, const std::string& name, T& value,
                       const std::vector<std::pair<std::string, T>>& choices,
                       const std::string& description) {
  value = choices.front().second;
  const auto set = [&value, choices](const std::string& chosen) {
    value = std::ranges::find(choices, chosen, &std::pair<std::string, T>::first)->second;
  };
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const CLI::IsMember is_a_choice(names);
  return command.add_option_function<std::string>(name, set, description)
      ->check(is_a_choice.description(""))
      ->type_name(is_a_choice.get_description())
      ->default_str(names.front());
}

// The form of a flag that names a rule: "{sgd,momentum,...}".
std::string RuleChoices();

CLI::Option* AddStartFlag(CLI::App& command, FlagValues& start);
CLI::Option* AddBoundsFlag(CLI::App& command, FlagValues& bounds);
CLI::Option* AddScheduleFlag(CLI::App& command, std::string& schedule);
void AddDurabilityFlag(CLI::App& command, v1::Durability& durability);

}  // namespace stepwell::cli
