#include "core/table/csv_format.h"

#include "core/error/error.h"
#include "core/table/printable.h"

namespace stepwell {

absl::StatusOr<CsvFormat> CsvFormat::Read(absl::string_view source, absl::string_view delimiter,
                                          absl::string_view decimal,
                                          std::vector<std::string> missing_marks) {
  CsvFormat format{.missing_marks = std::move(missing_marks)};
  if (!source.empty()) format.source = Printable(source, 200);
  if (delimiter == "tab" || delimiter == "\\t") delimiter = "\t";
  if (delimiter.size() > 1 || delimiter.find_first_of("\"\r\n0123456789.+-eE") == 0) {
    return Error(reason::kInvalidOption, "the delimiter is ", Quote(delimiter),
                 "; it must be \"tab\", or one character that is no part of a number or a quote");
  }
  if (!decimal.empty() && decimal != "." && decimal != ",") {
    return Error(reason::kInvalidOption, "the decimal mark is ", Quote(decimal),
                 "; it must be \".\" or \",\"");
  }
  if (!delimiter.empty()) format.delimiter = delimiter.front();
  if (!decimal.empty()) format.decimal = decimal.front();
  return format;
}

}  // namespace stepwell
