#include "core/table/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace stepwell {
namespace {

// The length of the character that starts `text`, or 0 if that is no character that XML allows.
size_t CharacterLength(absl::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return 1;
  if (length == 1 || length > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const size_t shortest = code < 0xA0 ? 0 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return length == shortest && !reserved && code <= 0x10FFFF ? length : 0;
}

}  // namespace

std::string Printable(absl::string_view text, size_t limit) {
  std::string shown;
  for (size_t count = 0; !text.empty(); ++count) {
    if (count == limit) return shown + "\u2026";
    const size_t length = CharacterLength(text);
    if (length == 0) {
      shown += "\uFFFD";
    } else if (length == 1 && (text.front() < ' ' || text.front() == 0x7F)) {
      shown += ' ';
    } else {
      shown.append(text.data(), length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

}  // namespace stepwell
