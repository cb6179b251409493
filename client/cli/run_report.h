#pragma once

#include <span>
#include <string>

#include "core/job/job.h"

namespace stepwell::cli {

// For people: one run in full, or several side by side.
std::string TextReport(const Job& job, std::span<const JobResult> results);

// For programs: the first run as an object, or every run in an array.
void PrintJsonReport(std::span<const JobResult> results, bool as_array);

}  // namespace stepwell::cli
