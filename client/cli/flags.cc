#include "client/cli/flags.h"

#include "absl/strings/str_cat.h"
#include "core/rules/settings.h"

namespace stepwell::cli {

CLI::Option* AddListFlag(CLI::App& command, const std::string& name, FlagValues& values,
                         const std::string& form, const std::string& description) {
  return command.add_option(name, values, description)->allow_extra_args(false)->type_name(form);
}

std::string RuleChoices() {
  std::string names;
  for (const RuleSpec& rule : RuleSpecs()) {
    absl::StrAppend(&names, names.empty() ? "{" : ",", rule.name);
  }
  return names + "}";
}

CLI::Option* AddStartFlag(CLI::App& command, FlagValues& start) {
  return AddListFlag(command, "--start", start, "NAME=X", "Starting values: a=1,b=2");
}

CLI::Option* AddBoundsFlag(CLI::App& command, FlagValues& bounds) {
  return AddListFlag(command, "--bounds", bounds, "NAME=LOW:HIGH", "Ranges: a=-1:1,b=:0");
}

CLI::Option* AddScheduleFlag(CLI::App& command, std::string& schedule) {
  return command
      .add_option("--schedule", schedule, "Of the learning rate: cosine:steps=100,warmup_steps=10")
      ->type_name("KIND:OPTIONS");
}

void AddDurabilityFlag(CLI::App& command, v1::Durability& durability) {
  AddChoice(command, "--durability", durability,
            {{"every-step", v1::DURABILITY_EVERY_STEP}, {"checkpoint", v1::DURABILITY_CHECKPOINT}},
            "Sync each step to disk, or save every few seconds");
}

}  // namespace stepwell::cli
