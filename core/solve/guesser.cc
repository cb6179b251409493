#include "core/solve/guesser.h"

#include <cmath>
#include <utility>

namespace stepwell {

Guesser::Guesser(std::vector<double> start, std::vector<bool> open, const Box& box,
                 const Rows& rows)
    : start_(std::move(start)), open_(std::move(open)), box_(box), rows_(rows) {}

double Guesser::Uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

double Guesser::Guess() {
  const double sign = random_() % 5 == 0 ? -1 : 1;
  if (rows_.columns.empty()) return sign * std::pow(10, 8 * Uniform() - 4);
  const double* column = rows_.columns[random_() % rows_.columns.size()];
  const double value = column[random_() % rows_.count];
  const double spread = std::abs(value - column[random_() % rows_.count]);
  const double guesses[] = {value, value, spread, sign / spread, sign * 4 * Uniform()};
  const double guess = guesses[random_() % std::size(guesses)];
  return std::isnormal(guess) ? guess : sign;
}

std::vector<double> Guesser::Next() {
  std::vector<double> x = start_;
  for (size_t j = 0; j < x.size(); ++j) {
    if (!open_[j]) continue;
    const auto [lower, upper] = box_[j];
    x[j] = Guess();
    if (x[j] >= lower && x[j] <= upper) continue;
    if (std::isfinite(upper - lower)) {
      x[j] = lower + (upper - lower) * Uniform();
    } else {
      x[j] = x[j] < lower ? lower + std::abs(x[j]) : upper - std::abs(x[j]);
    }
  }
  box_.Clamp(x);
  return x;
}

}  // namespace stepwell
