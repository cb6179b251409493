#include "core/error/suggestion.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/error/error.h"

namespace stepwell {
namespace {

// The insertions, deletions, replacements and swaps of neighbours that turn one text into the
// other, ignoring ASCII case.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(absl::string_view unknown, std::span<const absl::string_view> choices) {
  // Bounds the time that a refusal takes, whatever the names.
  constexpr size_t kLongestCompared = 64;
  constexpr size_t kMostCompared = 1000;
  constexpr size_t kMostListed = 16;

  absl::string_view nearest;
  size_t least = std::min<size_t>(2, unknown.size() / 3) + 1;
  for (const absl::string_view choice : choices.first(std::min(choices.size(), kMostCompared))) {
    if (std::max(unknown.size(), choice.size()) > kLongestCompared) continue;
    if (const size_t distance = EditDistance(unknown, choice); distance < least) {
      least = distance;
      nearest = choice;
    }
  }
  if (!nearest.empty()) return absl::StrCat("; did you mean ", Quote(nearest), "?");

  std::string list;
  for (const absl::string_view choice : choices.first(std::min(choices.size(), kMostListed))) {
    absl::StrAppend(&list, list.empty() ? "; the choices are " : ", ", Quote(choice));
  }
  return choices.size() > kMostListed ? list + ", ..." : list;
}

}  // namespace stepwell
