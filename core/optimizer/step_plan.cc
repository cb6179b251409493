#include "core/optimizer/step_plan.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/error/error.h"

namespace stepwell {
namespace {

// Conversions and rehearsals go through blocks that stay in the first-level cache.
constexpr size_t kScratchElements = 2048;
struct Scratch {
  alignas(64) std::byte bytes[kScratchElements * sizeof(double)];
};

// Calls `visit(begin, end, gradient)` for blocks of a piece, with the gradient in the parameter's
// dtype.
template <class Visit>
void ForEachBlock(const Match& match, Piece piece, Visit visit) {
  const TensorView& gradient = *match.tensor;
  Scratch widened;
  for (size_t begin = piece.begin; begin < piece.end; begin += kScratchElements) {
    const size_t end = std::min(piece.end, begin + kScratchElements);
    const std::byte* block = &gradient.bytes[begin * SizeOf(gradient.dtype)];
    if (gradient.dtype != match.parameter->dtype) {
      Convert(gradient.dtype, block, match.parameter->dtype, widened.bytes, end - begin);
      block = widened.bytes;
    }
    visit(begin, end, block);
  }
}

double NormOfPiece(const Match& match, Piece piece) {
  const DType dtype = match.parameter->dtype;
  if (match.tensor->dtype == dtype) {
    return Norm(dtype, match.tensor->bytes.data() + piece.begin * SizeOf(dtype),
                piece.end - piece.begin);
  }
  double norm = 0;
  ForEachBlock(match, piece, [&](size_t begin, size_t end, const std::byte* gradient) {
    norm = JoinNorms(norm, Norm(dtype, gradient, end - begin));
  });
  return norm;
}

void RaiseTo(double& shared, double value) {
  const std::atomic_ref<double> largest(shared);
  double seen = largest.load(std::memory_order_relaxed);
  while (seen < value && !largest.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

}  // namespace

StepPlan::StepPlan(Matches gradients, const Settings& settings, const StepOptions& options)
    : gradients_(std::move(gradients)),
      settings_(settings),
      reply_(options.reply),
      reply_dtype_(options.reply == Reply::kNone ? std::nullopt : options.reply_dtype) {
  for (const Match& match : gradients_) pieces_.AddTensor(match.parameter->size());
}

absl::StatusOr<StepPlan> StepPlan::Check(Matches gradients, const Settings& settings,
                                         const StepOptions& options) {
  StepPlan plan(std::move(gradients), settings, options);
  STEPWELL_RETURN_IF_ERROR(plan.MeasureGradients());
  for (const Match& match : plan.gradients_) STEPWELL_RETURN_IF_ERROR(plan.CheckOverflow(match));
  return plan;
}

void StepPlan::Apply(std::span<std::byte* const> replies) const {
  for (const Match& match : gradients_) match.parameter->magnitude = 0;
  pieces_.ForEach([&](Piece piece) {
    const Match& match = gradients_[piece.tensor];
    std::byte* reply = reply_ == Reply::kNone ? nullptr : replies[match.position];
    RaiseTo(match.parameter->magnitude, UpdatePiece(match, piece, reply));
  });
  for (const Match& match : gradients_) ++match.parameter->steps;
}

UpdateRule StepPlan::RuleFor(const Parameter& parameter) const {
  return {&settings_, {lr(), parameter.steps + 1}, parameter.dtype, parameter.bounds, reply_};
}

absl::Status StepPlan::MeasureGradients() {
  gradient_norm_ =
      pieces_.Norm([&](Piece piece) { return NormOfPiece(gradients_[piece.tensor], piece); });
  if (std::isnan(gradient_norm_)) {
    for (const Match& match : gradients_) {
      STEPWELL_RETURN_IF_ERROR(CheckFinite("gradient", *match.tensor));
    }
  }
  return absl::OkStatus();
}

absl::Status StepPlan::CheckOverflow(const Match& match) const {
  const Parameter& parameter = *match.parameter;
  const DType dtype = parameter.dtype;
  const DType reply_dtype = ReplyDType(parameter);
  const UpdateRule rule = RuleFor(parameter);
  // Twice the norm bounds every element, with room for the norm's rounding.
  const double bound = BoundUpdate(rule, parameter.magnitude, 2 * gradient_norm_);
  if (bound <= FactsOf(reply_dtype).largest) return absl::OkStatus();

  // The bound is loose, so rehearse the step on copies to see whether it really overflows.
  bool state_overflows = false;
  bool reply_overflows = false;
  std::array<Scratch, kMaxSlots + 3> scratch;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  ForEachBlock(match, {0, 0, parameter.size()}, [&](size_t begin, size_t end, const std::byte* g) {
    const size_t count = end - begin;
    const auto overflows = [&](const std::byte* array) {
      return array != nullptr && std::isnan(Norm(dtype, array, count));
    };
    Scratch* unused = scratch.data();
    const auto redirect = [&](std::byte*& array) {
      if (array == nullptr) return;
      std::memcpy(unused->bytes, array, count * SizeOf(dtype));
      array = unused++->bytes;
    };
    Elements copy = parameter.Slice(begin, end);
    redirect(copy.parameters);
    std::ranges::for_each(copy.slots, redirect);
    copy.gradient = g;
    copy.reply = unused++->bytes;
    Update(rule, copy);
    state_overflows |= overflows(copy.parameters) || std::ranges::any_of(copy.slots, overflows);
    if (reply_ == Reply::kNone) return;
    Convert(dtype, copy.reply, reply_dtype, unused->bytes, count);
    Convert(reply_dtype, unused->bytes, dtype, copy.reply, count);
    reply_overflows |= overflows(copy.reply);
  });
  if (state_overflows) {
    return Error(reason::kOverflow, "gradient ", Quote(parameter.name), " would overflow ",
                 NameOf(dtype), " in ", settings_.rule().name,
                 "'s parameters or state (the norm is ", gradient_norm_,
                 "); scale the gradient down, or lower lr");
  }
  if (reply_overflows) {
    return Error(reason::kOverflow, "the reply for ", Quote(parameter.name), " would overflow ",
                 NameOf(reply_dtype), "; ask for a wider reply_dtype");
  }
  return absl::OkStatus();
}

double StepPlan::UpdatePiece(const Match& match, Piece piece, std::byte* reply) const {
  const Parameter& parameter = *match.parameter;
  const DType dtype = parameter.dtype;
  const DType reply_dtype = ReplyDType(parameter);
  const UpdateRule rule = RuleFor(parameter);
  const auto update = [&](size_t begin, size_t end, const std::byte* gradient, std::byte* out) {
    Elements elements = parameter.Slice(begin, end);
    elements.gradient = gradient;
    elements.reply = out;
    return Update(rule, elements);
  };
  const auto reply_at = [&](size_t index) {
    return reply == nullptr ? nullptr : reply + index * SizeOf(reply_dtype);
  };
  if (match.tensor->dtype == dtype && reply_dtype == dtype) {
    return update(piece.begin, piece.end, match.tensor->bytes.data() + piece.begin * SizeOf(dtype),
                  reply_at(piece.begin));
  }
  double largest = 0;
  Scratch exact;
  ForEachBlock(match, piece, [&](size_t begin, size_t end, const std::byte* gradient) {
    largest = std::max(largest, update(begin, end, gradient, exact.bytes));
    if (reply != nullptr) Convert(dtype, exact.bytes, reply_dtype, reply_at(begin), end - begin);
  });
  return largest;
}

}  // namespace stepwell
