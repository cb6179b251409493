#include "core/error/error.h"

#include <array>
#include <charconv>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"

namespace stepwell {
namespace {

constexpr absl::string_view kReasonUrl = "stepwell/reason";

std::string Shorten(absl::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  const auto continues_character = [](char byte) { return (byte & 0xC0) == 0x80; };
  while (limit > 0 && continues_character(text[limit])) --limit;
  return absl::StrCat(text.substr(0, limit), "...");
}

}  // namespace

absl::Status MakeError(Reason reason, absl::string_view message) {
  absl::Status status(reason.code, Shorten(message, 1000));
  status.SetPayload(kReasonUrl, absl::Cord(reason.name));
  return status;
}

std::string ReasonOf(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonUrl).value_or(absl::Cord()));
}

bool HasReason(const absl::Status& status, Reason reason) {
  return status.code() == reason.code && ReasonOf(status) == reason.name;
}

std::string Quote(absl::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(Shorten(text, 120)), "\"");
}

std::string Digits(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace stepwell
