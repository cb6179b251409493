#pragma once

// The files that `minimize` and `fit` write: --history and --plot.

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/run_flags.h"

namespace stepwell::cli {

// Finds what would go wrong with them, before the work is done.
absl::Status CheckOutputs(const RunFlags& flags);

// `results` are those of the first runs, and `table` is null for `minimize`.
absl::Status WriteOutputs(const RunFlags& flags, std::span<const PlannedRun> runs,
                          const Table* table, std::vector<JobResult> results);

}  // namespace stepwell::cli
