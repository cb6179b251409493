#pragma once

#include <cstddef>
#include <vector>

namespace stepwell::plot {

struct Point {
  double x;
  double y;
};

// A function sampled on `size` by `size` evenly spaced points of the unit square, row by row.
struct Grid {
  size_t size;
  std::vector<double> values;
};

// Up to `count` falling levels, whose contours around a bowl are about evenly spaced.
std::vector<double> ContourLevels(const Grid& grid, size_t count);

// The closed outlines of the region under `level`. They close just outside the unit square.
std::vector<std::vector<Point>> Contours(const Grid& grid, double level);

}  // namespace stepwell::plot
