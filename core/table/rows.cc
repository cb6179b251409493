#include "core/table/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/strings/match.h"
#include "core/error/error.h"
#include "core/table/fields.h"
#include "fast_float/fast_float.h"

namespace stepwell {
namespace {

constexpr double kMissingValue = std::numeric_limits<double>::quiet_NaN();

// Reads a field that is nothing but a number, as nearly all are, in one pass over its bytes.
bool ReadBareNumber(FieldCursor& cursor, char decimal, double& value) {
  const auto [stop, error] = fast_float::from_chars_advanced(
      cursor.at, cursor.end, value, fast_float::parse_options(fast_float::general, decimal));
  if (error != std::errc() || !std::isfinite(value)) return false;
  if (stop != cursor.end && *stop != cursor.delimiter && !IsLineEnd(*stop)) return false;
  cursor.at = stop;
  return true;
}

std::optional<double> ReadCell(const RowFormat& format, absl::string_view cell) {
  if (std::ranges::count(format.missing_marks, cell) > 0) return kMissingValue;
  if (const std::optional<double> value = ReadNumber(cell, format.style)) {
    return std::ranges::count(format.missing_numbers, *value) > 0 ? kMissingValue : *value;
  }
  return IsMissingMark(cell) ? std::optional(kMissingValue) : std::nullopt;
}

std::string DescribeBadCell(const RowFormat& format, size_t column, absl::string_view cell) {
  const std::string where = absl::StrCat(", column ", Quote(format.names[column]), ": ");
  if (!IsNumberInSomeStyle(cell)) {
    return absl::StrCat(where, Quote(cell), " is not a number (if it means missing, use --na)");
  }
  return absl::StrCat(where, Quote(cell), " does not go with the decimal ",
                      format.style.decimal == '.' ? "point" : "comma",
                      format.style.certain ? "" : " used so far; name the mark with --decimal");
}

std::string DescribeBadWidth(const RowFormat& format, size_t fields) {
  return absl::StrCat(" has ", fields, fields == 1 ? " field" : " fields", ", but ",
                      format.has_header ? "the header names " : "other rows have ",
                      format.names.size(), ", so its columns cannot be told apart (read with ",
                      Quote({&format.delimiter, 1}), " as the --delimiter)");
}

struct RecordOutcome {
  size_t fields = 0;
  // The number of fields up to the last that is not empty.
  size_t filled = 0;
  bool incomplete = false;
  std::string problem;
};

RecordOutcome ReadRecordInto(const RowFormat& format, FieldCursor& cursor, std::span<double> row) {
  const bool bare_numbers =
      format.missing_numbers.empty() && format.style.decimal != format.delimiter;
  RecordOutcome outcome;
  do {
    const size_t column = outcome.fields++;
    const size_t place = column < format.places.size() ? format.places[column] : RowFormat::kUnused;
    const bool used = place != RowFormat::kUnused;
    if (used && bare_numbers && ReadBareNumber(cursor, format.style.decimal, row[place])) {
      outcome.filled = outcome.fields;
      continue;
    }
    const absl::string_view cell = cursor.Read().text;
    if (!cell.empty()) outcome.filled = outcome.fields;
    if (!used) continue;
    if (const std::optional<double> value = ReadCell(format, cell)) {
      row[place] = *value;
      outcome.incomplete |= std::isnan(*value);
    } else if (outcome.problem.empty()) {
      outcome.problem = DescribeBadCell(format, column, cell);
    }
  } while (cursor.Advance());

  if (cursor.stray_quote) {
    outcome.problem = " opens a quote that closes inside a field of a later line";
  } else if (outcome.fields < format.fewest_fields || outcome.filled > format.places.size()) {
    outcome.problem = DescribeBadWidth(format, outcome.fields);
  }
  return outcome;
}

}  // namespace

void ReadRows(const RowFormat& format, absl::string_view text, size_t begin, size_t stop,
              Rows& rows) {
  rows = {.values = std::move(rows.values), .end = begin};
  FieldCursor cursor{text.data() + begin, text.data() + text.size(), format.delimiter};
  for (; rows.end < stop; rows.end = cursor.at - text.data(), rows.lines = cursor.lines) {
    if (absl::StartsWith(text.substr(rows.end), "# ")) {
      FieldCursor comment = cursor;
      comment.SkipLine();
      // With a row's delimiters it is a row, whose first field happens to start so.
      if (static_cast<size_t>(std::count(cursor.at, comment.at, format.delimiter)) + 1 <
          std::max<size_t>(format.fewest_fields, 2)) {
        cursor = comment;
        continue;
      }
    }
    const size_t used = rows.count * format.row_size;
    if (rows.values.size() < used + format.row_size) rows.values.resize(2 * used + format.row_size);
    RecordOutcome outcome =
        ReadRecordInto(format, cursor, std::span(rows.values).subspan(used, format.row_size));
    if (cursor.unclosed) return;
    if (outcome.filled == 0) continue;
    if (!outcome.problem.empty()) {
      rows.problem = std::move(outcome.problem);
      return;
    }
    const bool skip = outcome.incomplete && format.skip_incomplete;
    ++(skip ? rows.skipped : rows.count);
    if (!skip) rows.last_record = rows.end;
  }
}

}  // namespace stepwell
