#include <map>
#include <memory>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "client/cli/command.h"
#include "client/cli/run_flags.h"
#include "client/cli/run_jobs.h"

namespace stepwell::cli {
namespace {

template <class Enum>
void AddChoice(CLI::App& command, const std::string& name, Enum& value,
               const std::vector<std::string>& in_enum_order, const std::string& description) {
  const auto set = [&value, in_enum_order](const std::string& choice) {
    value = static_cast<Enum>(std::ranges::find(in_enum_order, choice) - in_enum_order.begin());
  };
  command.add_option_function<std::string>(name, set, description)
      ->check(CLI::IsMember(in_enum_order))
      ->default_str(in_enum_order.front());
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  RunOptions& options = flags.job.options;
  AddListFlag(command, "--start", flags.start, "Starting values: a=1,b=2");
  AddListFlag(command, "--bounds", flags.bounds, "Ranges to stay in: a=-1:1,b=:0");
  AddListFlag(command, "--optimizer", flags.optimizers,
              "A rule, or several to compare. Default: a method that suits the problem");
  AddListFlag(command, "--set", flags.settings, "Options of the rule: lr=0.1, or adagrad.lr=0.5");
  command.add_option("--schedule", flags.schedule, "Of the rate: cosine:steps=100,warmup_steps=10")
      ->needs("--optimizer");
  command.add_option("--gradient-tolerance", options.gradient_tolerance,
                     "Stop when no derivative is larger");
  command.add_option("--loss-tolerance", options.loss_tolerance,
                     "Stop when the loss changes by less than this share");
  command.add_option("--max-steps", options.max_steps, "Stop after this many steps");
  command.add_option("--max-seconds", options.max_seconds, "Stop after this long");
  command.add_option("--session", flags.job.session_id, "Start from this session, and update it")
      ->excludes("--start", "--bounds", "--optimizer");
  command.add_option("--history", flags.history_path, "Write the recorded steps to this CSV file");
  command.add_option("--history-size", options.history_size, "The most steps to record")
      ->check(CLI::Range(int64_t{2}, kMaxHistoryValues));
  command.add_flag("--every-step", options.record_every_step, "Record every step")
      ->excludes("--history-size");
  command.add_option("--plot", flags.plot_path, "Draw the run in this SVG file");
}

void AddFitFlags(CLI::App& fit, RunFlags& flags) {
  RunOptions& options = flags.job.options;
  AddChoice(fit, "--loss", options.loss, {"squared", "absolute", "huber", "logistic", "poisson"},
            "What to make small");
  fit.add_option("--huber-delta", options.huber_delta, "The error at which huber turns linear")
      ->capture_default_str();
  fit.add_option("--weights", flags.job.weights, "The column of row weights");
  fit.add_option("--l2", options.l2, "The penalty on the sum of the squared parameters");
  fit.add_option("--batch-size", flags.batch_size, "The rows in each step of a rule")
      ->type_name("N|all")
      ->capture_default_str();
  fit.add_option("--epochs", options.epochs, "The passes that a rule makes over the data");
  AddChoice(fit, "--sampling", options.sampling, {"shuffle", "in-order", "replace"},
            "How batches are drawn");
  fit.add_option("--seed", options.seed, "Fixes the draw");
  fit.add_option("--delimiter", flags.delimiter, "The character between fields, or \"tab\"");
  fit.add_option("--decimal", flags.decimal, "The decimal mark: . or ,");
  AddListFlag(fit, "--na", flags.missing_marks, "A further mark for a missing value");
}

}  // namespace

void AddRunCommands(CLI::App& app, Invocation& invocation) {
  const auto flags = std::make_shared<RunFlags>();
  const Action run = [flags, &invocation] { return RunJobs(*flags, invocation); };

  CLI::App& minimize = AddCommand(app, invocation, "minimize", "Find a formula's minimum", run);
  minimize.add_option("formula", flags->job.formula, "Such as \"(x-2)^2 + (y-3)^2\"")->required();
  AddRunFlags(minimize, *flags);

  CLI::App& fit = AddCommand(app, invocation, "fit", "Fit a formula to a CSV file", run);
  fit.add_option("file", flags->data_path, "The data, or - for standard input")->required();
  fit.add_option("formula", flags->job.formula, "Such as \"y ~ m*x + b\"")->required();
  AddRunFlags(fit, *flags);
  AddFitFlags(fit, *flags);
}

}  // namespace stepwell::cli
