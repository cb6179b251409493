#include "client/cli/run_jobs.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <iostream>

#include "absl/functional/function_ref.h"
#include "client/cli/data_file.h"
#include "client/cli/plot/figure.h"
#include "client/cli/plot/history_csv.h"
#include "client/cli/private_server.h"
#include "client/cli/progress_bar.h"
#include "client/cli/run_report.h"
#include "client/cpp/runs.h"
#include "core/error/error.h"

namespace stepwell::cli {
namespace {

std::atomic<bool> interrupted = false;

// The first Ctrl-C stops the run, and a second one ends the program.
void CatchOneInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

// Every option that a run can find fault with was typed as a flag.
absl::Status AsUsage(const absl::Status& status) {
  return HasReason(status, reason::kInvalidOption) ? Error(kUsage, status.message()) : status;
}

absl::StatusOr<std::optional<Table>> ReadData(const RunFlags& flags, const Job& job) {
  if (!flags.data_path) return std::nullopt;
  const std::string& path = *flags.data_path;
  STEPWELL_ASSIGN_OR_RETURN(CsvFormat format,
                            CsvFormat::Read(path == "-" ? "standard input" : path, flags.delimiter,
                                            flags.decimal, flags.missing_marks));
  return ReadDataFile(path, CsvOptionsFor(job, std::move(format)));
}

absl::StatusOr<std::vector<JobResult>> RunOnServer(const Invocation& invocation,
                                                   std::span<const Job> jobs, const Table* table) {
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
  for (const Job& job : jobs) {
    ProgressBar bar(job.options.optimizer ? job.options.optimizer->rule : "solving");
    const Observer observer = {.progress = [&](const Progress& progress) { bar.Show(progress); },
                               .cancelled = [] { return interrupted.load(); }};
    STEPWELL_ASSIGN_OR_RETURN(results.emplace_back(),
                              data ? data->Fit(job, observer) : Minimize(client, job, observer));
    if (interrupted) break;
  }
  return results;
}

absl::Status WriteOutput(const std::string& path, absl::FunctionRef<void(std::ostream&)> write) {
  std::ofstream file(path);
  write(file);
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write " + Quote(path));
}

absl::Status WriteOutputs(const RunFlags& flags, Job job, const Table* table,
                          std::vector<JobResult> results) {
  const std::vector<std::string> names = results.front().parameters;
  std::vector<Summary> runs;
  for (JobResult& result : results) runs.push_back(std::move(result.summary));
  if (flags.history_path) {
    STEPWELL_RETURN_IF_ERROR(WriteOutput(
        *flags.history_path, [&](std::ostream& out) { plot::WriteHistoryCsv(names, runs, out); }));
  }
  if (!flags.plot_path) return absl::OkStatus();

  // A session may have settled the order of the parameters.
  if (job.session_id) job.order = names;
  for (const std::string& name : job.order) job.options.start.emplace(name, 0);
  STEPWELL_ASSIGN_OR_RETURN(const Formula formula, FormulaOf(job, table));
  STEPWELL_ASSIGN_OR_RETURN(
      const std::string svg,
      plot::DrawFigure(job.formula, formula, table ? ViewOf(*table) : TableView(), job.options,
                       runs));
  return WriteOutput(*flags.plot_path, [&](std::ostream& out) { out << svg; });
}

absl::StatusOr<int> RunAndReport(const RunFlags& flags, const Invocation& invocation) {
  STEPWELL_ASSIGN_OR_RETURN(const std::vector<Job> jobs, JobsFrom(flags));
  const Job& job = jobs.front();
  STEPWELL_RETURN_IF_ERROR(CheckSyntax(job.formula));
  STEPWELL_ASSIGN_OR_RETURN(const std::optional<Table> data, ReadData(flags, job));
  const Table* table = data ? &*data : nullptr;
  STEPWELL_ASSIGN_OR_RETURN(std::vector<JobResult> results, RunOnServer(invocation, jobs, table));

  if (invocation.json) {
    PrintJsonReport(results, /*as_array=*/jobs.size() > 1);
  } else {
    std::cout << TextReport(job, results) << std::flush;
  }
  const bool succeeded =
      results.size() == jobs.size() &&
      std::ranges::all_of(results, [](const JobResult& run) { return run.summary.succeeded; });
  // The result is out, and standard output must not get a second object.
  if (const auto status = WriteOutputs(flags, job, table, std::move(results)); !status.ok()) {
    std::cerr << "stepwell: " << status.message() << "\n";
    return kExitError;
  }
  return succeeded ? kExitSuccess : kExitNotConverged;
}

}  // namespace

absl::StatusOr<int> RunJobs(const RunFlags& flags, const Invocation& invocation) {
  const absl::StatusOr<int> outcome = RunAndReport(flags, invocation);
  return outcome.ok() ? outcome : AsUsage(outcome.status());
}

}  // namespace stepwell::cli
