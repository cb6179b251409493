#include "core/solve/formula_objective.h"

#include "core/formula/derivative.h"

namespace stepwell {
namespace {

Program CompileWithGradient(const Formula& formula) {
  auto [graph, value, left, weight] = formula.expressions();
  std::vector<NodeId> outputs = Differentiate(graph, value, formula.parameters().size());
  outputs.push_back(value);
  return {graph, outputs};
}

}  // namespace

FormulaObjective::FormulaObjective(const Formula& formula, Watch& watch)
    : program_(CompileWithGradient(formula)), evaluator_(program_, 0), watch_(watch) {}

std::optional<Point> FormulaObjective::At(std::vector<double> x) {
  // The start is always measured, so that there is a loss to report.
  if (std::exchange(has_begun_, true) && watch_.Interrupted()) return std::nullopt;
  evaluator_.SetParameters(x);
  std::vector<double> gradient(x.size());
  for (size_t j = 0; j < x.size(); ++j) gradient[j] = evaluator_.Scalar(j);
  const double loss = evaluator_.Scalar(x.size());
  return Point{std::move(x), loss, std::move(gradient), 4 * kEpsilon * std::abs(loss)};
}

std::vector<double> FormulaObjective::Curvatures(const Point& point) {
  constexpr size_t kMostProbed = 1000;  // Each costs an evaluation.
  std::vector<double> curvatures(point.x.size());
  if (point.x.size() > kMostProbed) return curvatures;
  std::vector<double> x = point.x;
  for (size_t j = 0; j < x.size() && !watch_.Interrupted(); ++j) {
    const double nudge = 1e-6 * (x[j] == 0 ? 1 : x[j]);
    x[j] += nudge;
    evaluator_.SetParameters(x);
    curvatures[j] = std::abs((evaluator_.Scalar(j) - point.gradient[j]) / nudge);
    x[j] = point.x[j];
  }
  return curvatures;
}

}  // namespace stepwell
