#include "core/rules/schedule.h"

#include <algorithm>
#include <cmath>

#include "core/rules/portable_math.h"

namespace stepwell {
namespace {

// Half a cosine wave, as `phase` goes from 0 to 1.
double Anneal(double from, double to, double phase) {
  return to + (from - to) * (1 + portable::CosPi(std::min(phase, 1.0))) / 2;
}

}  // namespace

double Schedule::VaryingRate(double lr, const ScheduleProgress& progress) const {
  const auto taken = static_cast<double>(progress.steps);
  if (taken < warmup_steps_) return lr * ((taken + 1) / warmup_steps_);
  const double t = taken - warmup_steps_;
  // A decay never raises the rate.
  const double floor = std::min(min_lr_, lr);
  switch (kind_) {
    case Kind::kConstant:
      break;
    case Kind::kLinear:
    case Kind::kPolynomial:
      return floor + (lr - floor) * portable::Pow(1 - std::min(t / steps_, 1.0), power_);
    case Kind::kCosine:
      return Anneal(lr, floor, t / steps_);
    case Kind::kCosineRestarts:
      return Anneal(lr, floor, RestartPhase(t));
    case Kind::kStep:
      return lr * portable::Pow(gamma_, std::floor(t / steps_));
    case Kind::kExponential:
      return lr * portable::Pow(gamma_, t);
    case Kind::kInverseSqrt:
      return lr / std::sqrt(1 + t / steps_);
    case Kind::kOneCycle:
      return OneCycleRate(lr, t);
    case Kind::kPiecewise: {
      const auto next = std::ranges::upper_bound(boundaries_, static_cast<uint64_t>(t));
      return next == boundaries_.begin() ? lr : lr * factors_[next - boundaries_.begin() - 1];
    }
    case Kind::kPlateau:
      return std::max(lr * progress.scale, floor);
  }
  return lr;
}

double Schedule::OneCycleRate(double lr, double t) const {
  const double first = lr / div_factor_;
  const double last = first / final_div_factor_;
  const double peak = pct_start_ * steps_ - 1;
  if (t < peak) return Anneal(first, lr, t / peak);
  return t == peak ? lr : Anneal(lr, last, (t - peak) / (steps_ - 1 - peak));
}

double Schedule::RestartPhase(double t) const {
  if (period_multiplier_ == 1) return std::fmod(t, steps_) / steps_;
  double period = steps_;
  for (; t >= period; period *= period_multiplier_) t -= period;
  return t / period;
}

void Schedule::Report(double loss, double lr, ScheduleProgress& progress) const {
  if (kind_ != Kind::kPlateau || static_cast<double>(progress.steps) < warmup_steps_) return;
  const double best = progress.best_loss;
  if (loss < best * (best < 0 ? 1 + threshold_ : 1 - threshold_) || std::isinf(best)) {
    progress.best_loss = loss;
    progress.bad_reports = 0;
  } else {
    ++progress.bad_reports;
  }
  if (progress.cooldown_left > 0) {
    --progress.cooldown_left;
    progress.bad_reports = 0;
  }
  if (static_cast<double>(progress.bad_reports) <= patience_) return;
  progress.bad_reports = 0;
  progress.cooldown_left = static_cast<uint64_t>(cooldown_);
  // As in PyTorch, a negligible cut is not made, so the rate never vanishes.
  const double rate = Rate(lr, progress);
  if (rate - std::max(rate * gamma_, min_lr_) > 1e-8) progress.scale *= gamma_;
}

}  // namespace stepwell
