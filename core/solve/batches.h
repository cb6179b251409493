#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/formula/program.h"
#include "core/solve/data_loss.h"
#include "core/solve/run.h"
#include "core/solve/sampler.h"

namespace stepwell {

// The gradients of one batch after another. A short batch ends each epoch.
class Batches {
 public:
  // `options.batch_size` must be set.
  Batches(DataLoss& loss, const RunOptions& options);

  static size_t Bytes(const CompiledModel& model, size_t columns, size_t rows, Sampling sampling);

  // Sets `gradient` to that of the next batch's mean loss at `x`. False if interrupted.
  bool Next(std::span<const double> x, std::span<double> gradient);

 private:
  void FillTile();

  DataLoss& loss_;
  const FitProblem& problem_;
  const size_t batch_size_;
  const double full_scale_;
  Sampler sampler_;
  const Rows* portion_ = nullptr;
  size_t position_ = 0;  // In the portion.
  size_t left_in_epoch_ = 0;
  size_t rows_between_polls_;
  size_t rows_since_poll_ = 0;

  // A small batch cannot fill SIMD lanes with rows. A linear model's derivatives do not change, so
  // they are computed ahead and laid out row by row, and the lanes take parameters instead.
  std::optional<Evaluator> tile_evaluator_;
  Buffer tile_;
  size_t tile_first_ = 0;
  size_t tile_end_ = 0;
};

}  // namespace stepwell
