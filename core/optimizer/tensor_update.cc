#include "core/optimizer/tensor_update.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/error/error.h"
#include "core/optimizer/rows.h"

namespace stepwell {
namespace {

// Conversions, sparse rows and rehearsals go through blocks that stay in the cache.
constexpr size_t kScratchElements = 2048;
struct Scratch {
  alignas(64) std::byte bytes[kScratchElements * sizeof(double)];
};

// A copy of one block of a parameter's values and slots.
class StagedBlock {
 public:
  StagedBlock(const Parameter& parameter, std::optional<RowIndices> rows, size_t begin, size_t end)
      : parameter_(parameter), rows_(rows), begin_(begin), end_(end) {
    ForEachPair([](std::byte* stored, std::byte*, size_t) { __builtin_prefetch(stored); });
    ForEachPair([](std::byte* stored, std::byte* copy, size_t n) { std::memcpy(copy, stored, n); });
  }

  void WriteBack() {
    ForEachPair([](std::byte* stored, std::byte* copy, size_t n) { std::memcpy(stored, copy, n); });
  }

  Elements elements() {
    Elements elements{.count = end_ - begin_, .parameters = copies_[kMaxSlots].bytes};
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      if (parameter_.slots[slot]) elements.slots[slot] = copies_[slot].bytes;
    }
    return elements;
  }

 private:
  template <class Visit>
  void ForEachPair(Visit visit) {
    const size_t width = SizeOf(parameter_.dtype);
    ForEachRun(parameter_, rows_, begin_, end_, [&](size_t at, size_t distance, size_t count) {
      for (size_t i = 0; i <= kMaxSlots; ++i) {
        const Buffer& array = i < kMaxSlots ? parameter_.slots[i] : parameter_.values;
        if (!array) continue;
        visit(array.data() + at * width, copies_[i].bytes + distance * width, count * width);
      }
    });
  }

  const Parameter& parameter_;
  std::optional<RowIndices> rows_;
  size_t begin_;
  size_t end_;
  std::array<Scratch, kMaxSlots + 1> copies_;
};

}  // namespace

TensorUpdate::TensorUpdate(const Match& match, std::optional<DType> reply_dtype)
    : match_(match),
      reply_dtype_(reply_dtype.value_or(parameter().dtype)),
      gradient_(match.tensor->bytes),
      gradient_dtype_(match.tensor->dtype) {
  if (!match.tensor->rows) return;
  sparse_ = std::make_unique<Sparse>(Sparse{GradientSum(parameter(), {{match.tensor, 1}})});
  sparse_->summed = Buffer(sparse_->sum.bytes());
  sparse_->sum.WriteTo(sparse_->summed.data());
  gradient_ = sparse_->summed.bytes();
  gradient_dtype_ = parameter().dtype;
}

// Calls `visit(begin, end, gradient)`, with the gradient in the parameter's dtype.
template <class Visit>
void TensorUpdate::ForEachBlock(Piece piece, Visit visit) const {
  Scratch widened;
  for (size_t begin = piece.begin; begin < piece.end; begin += kScratchElements) {
    const size_t end = std::min(piece.end, begin + kScratchElements);
    const std::byte* block = &gradient_[begin * SizeOf(gradient_dtype_)];
    if (gradient_dtype_ != parameter().dtype) {
      Convert(gradient_dtype_, block, parameter().dtype, widened.bytes, end - begin);
      block = widened.bytes;
    }
    visit(begin, end, block);
  }
}

double TensorUpdate::Norm(Piece piece, double limit) const {
  const DType dtype = parameter().dtype;
  if (gradient_dtype_ == dtype) {
    return stepwell::Norm(dtype, gradient_.data() + piece.begin * SizeOf(dtype),
                          piece.end - piece.begin, limit);
  }
  double norm = 0;
  ForEachBlock(piece, [&](size_t begin, size_t end, const std::byte* gradient) {
    norm = JoinNorms(norm, stepwell::Norm(dtype, gradient, end - begin, limit));
  });
  return norm;
}

absl::Status TensorUpdate::CheckOverflow(const UpdateRule& rule, double gradient_bound) const {
  const double bound = BoundUpdate(rule, parameter().magnitude, gradient_bound);
  if (bound <= FactsOf(reply_dtype_).largest) return absl::OkStatus();

  // The bound is loose, so rehearse the step on copies to see whether it really overflows.
  const DType dtype = parameter().dtype;
  bool state_overflows = false;
  bool reply_overflows = false;
  ForEachBlock({0, 0, size()}, [&](size_t begin, size_t end, const std::byte* gradient) {
    const auto overflows = [&](const std::byte* array) {
      return array != nullptr && std::isnan(stepwell::Norm(dtype, array, end - begin));
    };
    StagedBlock block(parameter(), rows(), begin, end);
    Scratch reply;
    Scratch narrowed;
    Elements copy = block.elements();
    copy.gradient = gradient;
    copy.reply = reply.bytes;
    Update(rule, copy);
    state_overflows |= overflows(copy.parameters) || std::ranges::any_of(copy.slots, overflows);
    if (rule.reply == Reply::kNone) return;
    Convert(dtype, reply.bytes, reply_dtype_, narrowed.bytes, copy.count);
    Convert(reply_dtype_, narrowed.bytes, dtype, reply.bytes, copy.count);
    reply_overflows |= overflows(reply.bytes);
  });
  if (state_overflows) {
    return Error(reason::kOverflow, "gradient ", Quote(parameter().name), " would overflow ",
                 NameOf(dtype), " in ", rule.settings->rule().name,
                 "'s parameters or state; scale or clip the gradient, or lower lr");
  }
  if (reply_overflows) {
    return Error(reason::kOverflow, "the reply for ", Quote(parameter().name), " would overflow ",
                 NameOf(reply_dtype_), "; ask for a wider reply_dtype");
  }
  return absl::OkStatus();
}

double TensorUpdate::Apply(const UpdateRule& rule, Piece piece, std::byte* reply) const {
  const DType dtype = parameter().dtype;
  const auto update = [&](Elements elements, const std::byte* gradient, std::byte* out) {
    elements.gradient = gradient;
    elements.reply = out;
    return Update(rule, elements);
  };
  const auto reply_at = [&](size_t index) {
    return reply == nullptr ? nullptr : reply + index * SizeOf(reply_dtype_);
  };
  if (!sparse_ && gradient_dtype_ == dtype && reply_dtype_ == dtype) {
    return update(parameter().Slice(piece.begin, piece.end),
                  gradient_.data() + piece.begin * SizeOf(dtype), reply_at(piece.begin));
  }
  double largest = 0;
  ForEachBlock(piece, [&](size_t begin, size_t end, const std::byte* gradient) {
    Scratch exact;
    if (sparse_) {
      StagedBlock block(parameter(), rows(), begin, end);
      largest = std::max(largest, update(block.elements(), gradient, exact.bytes));
      block.WriteBack();
    } else {
      largest = std::max(largest, update(parameter().Slice(begin, end), gradient, exact.bytes));
    }
    if (reply != nullptr) Convert(dtype, exact.bytes, reply_dtype_, reply_at(begin), end - begin);
  });
  return largest;
}

}  // namespace stepwell
