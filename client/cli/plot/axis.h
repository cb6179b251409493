#pragma once

#include <span>
#include <string>
#include <vector>

namespace stepwell::plot {

struct Tick {
  double value;
  std::string label;
};

struct Axis {
  std::string label;
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  // Ticks fall on whole numbers.
  bool whole = false;

  // Spans the finite `values`, with this share of their range to spare at each end.
  static Axis Linear(std::string label, std::span<const double> values, double margin);
  // Spans the positive ones.
  static Axis Logarithmic(std::string label, std::span<const double> values, double margin);

  // 0 at `low` and 1 at `high`.
  double Share(double value) const;
  // The inverse of Share, on a linear axis.
  double At(double share) const { return low + share * (high - low); }

  // About five round numbers.
  std::vector<Tick> Ticks() const;
};

}  // namespace stepwell::plot
