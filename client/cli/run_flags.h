#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/job/job.h"

namespace stepwell::cli {

// The arguments of `minimize` and `fit`.
struct RunFlags {
  // Those that need no further reading.
  Job job;

  std::vector<std::string> start;
  std::vector<std::string> bounds;
  std::vector<std::string> optimizers;
  std::vector<std::string> settings;
  std::string schedule;
  std::string batch_size = "all";

  // Unset for `minimize`.
  std::optional<std::string> data_path;
  std::string delimiter;
  std::string decimal;
  std::vector<std::string> missing_marks;

  std::optional<std::string> history_path;
  std::optional<std::string> plot_path;
};

// One job, or one for each optimizer in a comparison. Any failure is wrong usage.
absl::StatusOr<std::vector<Job>> JobsFrom(const RunFlags& flags);

}  // namespace stepwell::cli
