#include "client/cli/run_flags.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "client/cli/command.h"
#include "client/cli/flag_values.h"
#include "core/error/error.h"

namespace stepwell::cli {
namespace {

absl::Status CheckOutputs(const RunFlags& flags) {
  namespace fs = std::filesystem;
  for (const std::optional<std::string>& path : {flags.history_path, flags.plot_path}) {
    if (!path) continue;
    std::error_code error;
    if (flags.data_path && fs::equivalent(*path, *flags.data_path, error)) {
      return Error(kUsage, "writing ", Quote(*path), " would overwrite the data");
    }
    if (!fs::is_directory(fs::absolute(*path, error).parent_path(), error)) {
      return Error(kUsage, "the folder of ", Quote(*path), " does not exist");
    }
  }
  if (flags.plot_path && flags.plot_path == flags.history_path) {
    return Error(kUsage, "--history and --plot name the same file");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Job>> JobsFrom(const RunFlags& flags) {
  STEPWELL_RETURN_IF_ERROR(CheckOutputs(flags));
  Job job = flags.job;
  if (job.formula.starts_with(" -")) job.formula.erase(0, 1);
  RunOptions& options = job.options;
  STEPWELL_ASSIGN_OR_RETURN(const auto start, ParseStart(flags.start));
  for (const auto& [name, value] : start) {
    job.order.push_back(name);
    options.start[name] = value;
  }
  STEPWELL_ASSIGN_OR_RETURN(options.bounds, ParseBounds(flags.bounds));
  if (flags.batch_size != "all" &&
      !absl::SimpleAtoi(flags.batch_size, &options.batch_size.emplace())) {
    return Error(kUsage, "--batch-size is ", Quote(flags.batch_size),
                 "; it must be a number of rows, or \"all\"");
  }
  if (!flags.history_path && !flags.plot_path) {
    options.history_size = 0;
    options.record_every_step = false;
  }

  STEPWELL_ASSIGN_OR_RETURN(const std::vector<OptimizerSpec> specs,
                            ParseOptimizers(flags.optimizers, flags.settings));
  std::vector<Job> jobs(std::max<size_t>(specs.size(), 1), job);
  for (size_t i = 0; i < specs.size(); ++i) {
    jobs[i].options.optimizer = specs[i];
    STEPWELL_ASSIGN_OR_RETURN(jobs[i].options.optimizer->schedule, ParseSchedule(flags.schedule));
  }
  return jobs;
}

}  // namespace stepwell::cli
