#include "client/cli/plot/history_csv.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/error/error.h"

namespace stepwell::plot {
namespace {

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
std::string TextCell(absl::string_view text) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text).substr(0, 1);
  const bool runs = start.find_first_of("=+-@") == 0;
  if (!runs && text.find_first_of(",;\"\t\r\n") == absl::string_view::npos) {
    return std::string(text);
  }
  return absl::StrCat(runs ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

// One of our own headings, which gives way to a parameter of the same name.
std::string OwnHeading(std::string name, std::span<const std::string> parameters) {
  while (std::ranges::count(parameters, name) > 0) name += '_';
  return name;
}

}  // namespace

void WriteHistoryCsv(std::span<const std::string> parameters, std::span<const Summary> runs,
                     std::ostream& out) {
  const bool compares = runs.size() > 1;
  if (compares) out << OwnHeading("optimizer", parameters) << ',';
  out << OwnHeading("step", parameters) << ',' << OwnHeading("loss", parameters);
  for (const std::string& name : parameters) out << ',' << TextCell(name);
  out << '\n';
  for (const Summary& run : runs) {
    for (const Record& record : run.history) {
      if (compares) out << TextCell(run.method) << ',';
      out << record.step << ',' << Digits(record.loss);
      for (const double value : record.parameters) out << ',' << Digits(value);
      out << '\n';
    }
  }
}

}  // namespace stepwell::plot
