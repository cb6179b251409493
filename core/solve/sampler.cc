#include "core/solve/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/numeric/int128.h"

namespace stepwell {
namespace {

constexpr size_t kPortions = 4;
constexpr size_t kRowsInWord = 32;
constexpr size_t kRowsBetweenPolls = 1 << 16;

// A shuffled portion's size varies, but is more than this less than once in a billion times.
size_t UsualCapacity(size_t rows) {
  return std::min(rows, rows / kPortions + 3 * static_cast<size_t>(std::sqrt(rows)) + 8);
}

}  // namespace

Sampler::Sampler(const Rows& rows, Sampling sampling, uint64_t seed, Watch& watch)
    : rows_(rows), sampling_(sampling), watch_(watch), random_(seed) {
  if (sampling == Sampling::kInOrder) return;
  sources_.reserve(UsualCapacity(rows.count));
  places_.reserve(UsualCapacity(rows.count));
}

size_t Sampler::Bytes(size_t columns, size_t rows, Sampling sampling) {
  if (sampling == Sampling::kInOrder) return 0;
  return (UsualCapacity(rows) + 16) * (columns + 1) * sizeof(double) + rows / 4;
}

// The standard fixes the engine's numbers on every platform, but not its distributions'.
uint32_t Sampler::Below(size_t limit) {
  return static_cast<uint32_t>(absl::Uint128High64(absl::uint128(random_()) * limit));
}

bool Sampler::DrawWithReplacement() {
  const size_t part = portions_dealt_ % kPortions;
  const size_t count = rows_.count * (part + 1) / kPortions - rows_.count * part / kPortions;
  for (size_t i = 0; i < count; ++i) {
    if (i % kRowsBetweenPolls == kRowsBetweenPolls - 1 && watch_.Interrupted()) return false;
    sources_.push_back(Below(rows_.count));
    places_.push_back(static_cast<uint32_t>(i));
  }
  return true;
}

// Every row joins a random portion, and each portion is shuffled. All orders are then equally
// likely (Rao 1961, Sandelius 1962).
bool Sampler::DrawShuffled() {
  constexpr uint64_t kLowBits = 0x5555'5555'5555'5555;
  const size_t part = portions_dealt_ % kPortions;
  labels_.resize((rows_.count + kRowsInWord - 1) / kRowsInWord);
  for (size_t word = 0; word < labels_.size(); ++word) {
    const size_t first = word * kRowsInWord;
    if (first > 0 && first % kRowsBetweenPolls == 0 && watch_.Interrupted()) return false;
    if (part == 0) labels_[word] = random_();
    const uint64_t differences = labels_[word] ^ (part * kLowBits);
    for (uint64_t in = ~(differences | differences >> 1) & kLowBits; in != 0; in &= in - 1) {
      const size_t row = first + std::countr_zero(in) / 2;
      if (row >= rows_.count) break;
      sources_.push_back(static_cast<uint32_t>(row));
      places_.push_back(static_cast<uint32_t>(places_.size()));
      std::swap(places_.back(), places_[Below(places_.size())]);
    }
  }
  return true;
}

bool Sampler::Copy() {
  const size_t count = sources_.size();
  const size_t columns = rows_.columns.size();
  if (!store_ || count > capacity_) {
    capacity_ = std::max(count, UsualCapacity(rows_.count));
    portion_ = store_.emplace(columns, capacity_).First(0);
  }
  portion_.count = count;
  const size_t parts = std::min(columns, PartsFor(count * columns));
  InParallel(parts, [&](size_t part) {
    for (size_t c = part; c < columns; c += parts) {
      const double* const from = rows_.columns[c];
      double* const to = store_->column(c);
      for (size_t first = 0; first < count; first += kRowsBetweenPolls) {
        if (count > 1024 && watch_.Interrupted()) return;
        const size_t end = std::min(count, first + kRowsBetweenPolls);
        for (size_t i = first; i < end; ++i) to[places_[i]] = from[sources_[i]];
      }
    }
  });
  return !watch_.Interrupted();
}

const Rows* Sampler::Next() {
  if (sampling_ == Sampling::kInOrder) return &rows_;
  sources_.clear();
  places_.clear();
  const bool drawn = sampling_ == Sampling::kShuffle ? DrawShuffled() : DrawWithReplacement();
  ++portions_dealt_;
  return drawn && Copy() ? &portion_ : nullptr;
}

}  // namespace stepwell
