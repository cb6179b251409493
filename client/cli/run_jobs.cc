#include "client/cli/run_jobs.h"

#include <algorithm>
#include <iostream>

#include "client/cli/data_file.h"
#include "client/cli/interrupt.h"
#include "client/cli/private_server.h"
#include "client/cli/progress_bar.h"
#include "client/cli/run_outputs.h"
#include "client/cli/run_report.h"
#include "client/cpp/runs.h"
#include "core/error/error.h"

namespace stepwell::cli {
namespace {

absl::StatusOr<std::optional<Table>> ReadData(const RunFlags& flags, const Job& job) {
  if (!flags.data_path) return std::nullopt;
  const std::string& path = *flags.data_path;
  STEPWELL_ASSIGN_OR_RETURN(CsvFormat format,
                            CsvFormat::Read(path == "-" ? "standard input" : path, flags.delimiter,
                                            flags.decimal, flags.missing_marks));
  return ReadDataFile(path, CsvOptionsFor(job, std::move(format)));
}

absl::StatusOr<std::vector<JobResult>> RunOnServer(const Invocation& invocation,
                                                   std::span<const PlannedRun> runs,
                                                   const Table* table) {
  CatchOneInterrupt();
  STEPWELL_ASSIGN_OR_RETURN(
      const auto server,
      ServerForCommand::Open(invocation, ServerForCommand::Transport::kPrivateSocket));
  const Client client(server.address(), server.options());
  std::optional<RemoteData> data;
  if (table != nullptr) {
    data.emplace(client, ViewOf(*table),
                 DataOptions{absl::Minutes(1), table->unloaded_names, table->rows_skipped});
  }
  std::vector<JobResult> results;
  for (const auto& [job, label] : runs) {
    ProgressBar bar(job.options.optimizer ? job.options.optimizer->rule + label : "solving");
    const Observer observer = {.progress = [&](const Progress& progress) { bar.Show(progress); },
                               .cancelled = Interrupted};
    STEPWELL_ASSIGN_OR_RETURN(results.emplace_back(),
                              data ? data->Fit(job, observer) : Minimize(client, job, observer));
    results.back().summary.method += label;
    if (Interrupted()) break;
  }
  return results;
}

}  // namespace

absl::StatusOr<int> RunJobs(const RunFlags& flags, const Invocation& invocation) {
  STEPWELL_RETURN_IF_ERROR(CheckOutputs(flags));
  STEPWELL_ASSIGN_OR_RETURN(const std::vector<PlannedRun> runs, PlanRuns(flags));
  const Job& job = runs.front().job;
  STEPWELL_RETURN_IF_ERROR(CheckSyntax(job.formula));
  STEPWELL_ASSIGN_OR_RETURN(const std::optional<Table> data, ReadData(flags, job));
  const Table* table = data ? &*data : nullptr;
  STEPWELL_ASSIGN_OR_RETURN(std::vector<JobResult> results, RunOnServer(invocation, runs, table));

  if (invocation.json) {
    PrintJsonReport(results, /*as_array=*/runs.size() > 1);
  } else {
    std::cout << TextReport(job, results) << std::flush;
  }
  const bool succeeded =
      results.size() == runs.size() &&
      std::ranges::all_of(results, [](const JobResult& run) { return run.summary.succeeded; });
  // The result is out, and standard output must not get a second object.
  if (const auto status = WriteOutputs(flags, runs, table, std::move(results)); !status.ok()) {
    std::cerr << "stepwell: " << status.message() << "\n";
    return kExitError;
  }
  return succeeded ? kExitSuccess : kExitNotConverged;
}

}  // namespace stepwell::cli
