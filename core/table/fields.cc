#include "core/table/fields.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace stepwell::csv {
namespace {

absl::string_view Between(const char* first, const char* last) {
  return {first, static_cast<size_t>(last - first)};
}

// Moves from an opening quote to just past its closing one.
void SkipQuoted(FieldCursor& cursor) {
  for (const char* at = cursor.at + 1; at != cursor.end; ++at) {
    const char next = at + 1 == cursor.end ? '\0' : at[1];
    if (*at == '\n' || (*at == '\r' && next != '\n')) ++cursor.lines;
    if (*at != '"') continue;
    ++at;
    if (next != '"') {
      cursor.at = at;
      return;
    }
  }
  cursor.at = cursor.end;
  cursor.unclosed = true;
}

}  // namespace

std::string Field::Unescaped() const {
  return quoted ? absl::StrReplaceAll(text, {{"\"\"", "\""}}) : std::string(text);
}

Field FieldCursor::Read() {
  while (at != end && *at == ' ') ++at;
  const char* const first = at;
  const size_t first_line = lines;
  const bool opens_quote = at != end && *at == '"';
  if (opens_quote) SkipQuoted(*this);
  const char* const after_quote = at;
  at = std::find_if(at, end, [this](char c) { return c == delimiter || IsLineEnd(c); });

  const absl::string_view text = absl::StripAsciiWhitespace(Between(first, at));
  if (!opens_quote || unclosed) return {text};
  if (text.data() + text.size() == after_quote) {
    return {absl::StripAsciiWhitespace(Between(first + 1, after_quote - 1)), true};
  }
  stray_quote |= lines != first_line;
  return {text};
}

void FieldCursor::SkipLine() {
  at = std::find_if(at, end, IsLineEnd);
  Advance();
}

}  // namespace stepwell::csv
