#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/table/csv_reader.h"

namespace stepwell::cli {

// Reads a CSV file, or standard input if the path is "-".
absl::StatusOr<Table> ReadDataFile(const std::string& path, CsvOptions options);

}  // namespace stepwell::cli
