#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "core/solve/rows.h"
#include "core/solve/run.h"
#include "core/solve/watch.h"

namespace stepwell {

// Deals the rows out, epoch after epoch, in an order that depends only on their number and the
// seed.
//
// Reading columns at random would miss the cache on every value. So an epoch comes in portions,
// each copied in the order of its use, and small beside the data.
class Sampler {
 public:
  static constexpr size_t kMaxRows = UINT32_MAX;

  Sampler(const Rows& rows, Sampling sampling, uint64_t seed, Watch& watch);

  static size_t Bytes(size_t columns, size_t rows, Sampling sampling);

  // The next portion, which never spans two epochs, and may be empty. It is valid until the next
  // call. Null if the run was interrupted.
  const Rows* Next();

 private:
  uint32_t Below(size_t limit);
  bool DrawWithReplacement();
  bool DrawShuffled();
  bool Copy();

  const Rows& rows_;
  const Sampling sampling_;
  Watch& watch_;
  std::mt19937_64 random_;
  size_t portions_dealt_ = 0;
  std::vector<uint64_t> labels_;  // Two bits a row: its portion in this epoch.
  // Row sources_[i] goes to places_[i] in the portion.
  std::vector<uint32_t> sources_;
  std::vector<uint32_t> places_;
  size_t capacity_ = 0;
  std::optional<RowStore> store_;
  Rows portion_;
};

}  // namespace stepwell
