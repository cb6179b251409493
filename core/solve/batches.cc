#include "core/solve/batches.h"

#include <algorithm>

#include "core/formula/elementwise.h"
#include "core/solve/column_kernels.h"

namespace stepwell {
namespace {

constexpr size_t kTileRows = 64;
constexpr size_t kSmallestBlockBatch = 24;

size_t TileWidth(const CompiledModel& model) { return model.parameters() + 3; }

}  // namespace

Batches::Batches(DataLoss& loss, const RunOptions& options)
    : loss_(loss),
      problem_(loss.problem()),
      batch_size_(std::min<size_t>(options.batch_size.value_or(1), problem_.rows.count)),
      full_scale_(1 / (static_cast<double>(batch_size_) * problem_.mean_weight)),
      sampler_(problem_.rows, options.sampling, options.seed, loss.watch()),
      rows_between_polls_((1 << 16) / problem_.model->program().instructions()) {
  if (!problem_.model->is_linear() || batch_size_ >= kSmallestBlockBatch) return;
  tile_evaluator_.emplace(problem_.model->program(), kTileRows).SetParameters({});
  tile_ = Buffer(kTileRows * TileWidth(*problem_.model) * sizeof(double));
}

size_t Batches::Bytes(const CompiledModel& model, size_t columns, size_t rows, Sampling sampling) {
  return Sampler::Bytes(columns, rows, sampling) + model.program().EvaluatorBytes(kTileRows) +
         kTileRows * TileWidth(model) * sizeof(double);
}

void Batches::FillTile() {
  const size_t count = std::min(kTileRows, portion_->count - position_);
  const std::span<const double* const> outputs =
      tile_evaluator_->Rows(portion_->columns, position_, count);
  Transpose(outputs, PaddedRows(count), tile_.as<double>().data());
  tile_first_ = position_;
  tile_end_ = position_ + count;
}

bool Batches::Next(std::span<const double> x, std::span<double> gradient) {
  if (left_in_epoch_ == 0) left_in_epoch_ = problem_.rows.count;
  const size_t size = std::min(batch_size_, left_in_epoch_);
  const double scale =
      size == batch_size_ ? full_scale_ : 1 / (static_cast<double>(size) * problem_.mean_weight);
  left_in_epoch_ -= size;
  if ((rows_since_poll_ += size) > rows_between_polls_) {
    rows_since_poll_ = 0;
    if (loss_.watch().Interrupted()) return false;
  }
  if (!tile_evaluator_) std::ranges::fill(gradient, 0);
  for (size_t done = 0; done < size;) {
    while (portion_ == nullptr || position_ == portion_->count) {
      portion_ = sampler_.Next();
      if (portion_ == nullptr) return false;
      position_ = tile_end_ = 0;
    }
    size_t count = std::min(size - done, portion_->count - position_);
    if (tile_evaluator_) {
      if (position_ == tile_end_) FillTile();
      count = std::min(count, tile_end_ - position_);
      const size_t width = TileWidth(*problem_.model);
      GradientOfRows(problem_.shape,
                     tile_.as<double>().subspan((position_ - tile_first_) * width, count * width),
                     x, scale, /*add=*/done > 0, gradient.data());
    } else if (!loss_.AddGradient(*portion_, position_, count, x, scale, gradient)) {
      return false;
    }
    position_ += count;
    done += count;
  }
  if (problem_.l2 > 0) loss_.AddPenalty(x, gradient);
  return true;
}

}  // namespace stepwell
