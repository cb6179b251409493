#pragma once

#include "absl/status/statusor.h"
#include "core/job/job.h"
#include "core/optimizer/optimizer.h"

// How a run's named numbers map to a session's tensors: a tensor `x` of one element is the
// parameter `x`, and a larger one is `x1`, `x2` and so on.

namespace stepwell::server {

// Gives the job the optimizer's parameters, bounds, rule and state.
absl::Status StartFrom(const Optimizer& optimizer, Job& job);

// The optimizer as a run that started from it left it. Without a state, it keeps its own.
absl::StatusOr<Optimizer> AfterRun(const Optimizer& optimizer, const Summary& summary);

}  // namespace stepwell::server
