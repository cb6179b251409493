#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/solve/random.h"
#include "core/solve/run.h"
#include "core/solve/watch.h"
#include "core/tensor/buffer.h"

namespace stepwell {

// Deals rows at random, epoch after epoch, in an order that depends only on their number and the
// seed.
//
// Reading columns at random would miss the cache on every value. So a quarter of an epoch at a time
// is copied out row by row, and dealt from there.
class Sampler {
 public:
  static constexpr size_t kMaxRows = UINT32_MAX;

  // One value in every row: from the column or, if that is null, the constant.
  struct Field {
    const double* column = nullptr;
    double constant = 0;
  };

  // `sampling` is kShuffle or kReplace.
  Sampler(std::vector<Field> fields, size_t rows, Sampling sampling, uint64_t seed, Watch& watch);

  static size_t Bytes(size_t fields, size_t rows);

  // The next row's fields, valid until the next call. Null if the run was interrupted.
  const double* Next() {
    constexpr size_t kAhead = 12;
    while (dealt_ == order_.size()) {
      if (!Refill()) return nullptr;
    }
    const double* const soon = Copied(order_[std::min(dealt_ + kAhead, order_.size() - 1)]);
    for (size_t j = 0; j < std::min<size_t>(fields_.size() + 7, 64); j += 8) {
      __builtin_prefetch(soon + std::min(j, fields_.size() - 1));
    }
    return Copied(order_[dealt_++]);
  }

 private:
  double* Copied(size_t index) const { return &copies_.as<double>()[index * fields_.size()]; }
  bool Refill();
  bool DrawWithReplacement();
  bool DrawShuffled();
  void Copy(size_t begin, size_t end);

  const std::vector<Field> fields_;
  const size_t rows_;
  const Sampling sampling_;
  Watch& watch_;
  Random random_;
  size_t portions_drawn_ = 0;
  std::vector<uint64_t> labels_;   // Two bits a row: its portion in this epoch.
  std::vector<uint32_t> sources_;  // The rows of this portion.
  Buffer copies_;                  // Their fields.
  std::vector<uint32_t> order_;    // Indexes both.
  size_t dealt_ = 0;
};

}  // namespace stepwell
