#pragma once

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "client/cli/run_flags.h"

namespace stepwell::cli {

// Does the work of `minimize` and `fit`, and returns the exit status.
absl::StatusOr<int> RunJobs(const RunFlags& flags, const Invocation& invocation);

}  // namespace stepwell::cli
