#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/table/cells.h"
#include "core/table/csv_format.h"
#include "core/table/fields.h"

namespace stepwell::csv {

struct Record {
  std::vector<Field> fields;
  size_t offset = 0;
  // The number of lines above it.
  size_t line = 0;
};

// Where a file's table is, and what its columns are called.
struct Layout {
  char delimiter = ',';
  // From the header, or c1, c2... A column without a name has an empty one.
  std::vector<std::string> names;
  bool has_header = false;
  // For each column, whether it holds mostly numbers.
  std::vector<bool> numeric;
  // The first rows of data. They point into the text that was examined.
  std::vector<Record> sample;
};

// Examines the start of a file. Among several lines that could be the header, the one with the most
// `expected_names` is.
absl::StatusOr<Layout> FindLayout(absl::string_view text, const CsvFormat& format,
                                  std::span<const std::string> expected_names);

// Finds the decimal mark of the columns `used`, or says why it cannot be known.
absl::StatusOr<NumberStyle> FindNumberStyle(const Layout& layout, const CsvFormat& format,
                                            std::span<const size_t> used);

}  // namespace stepwell::csv
