#include "core/solve/compiled_model.h"

#include <algorithm>
#include <bit>

#include "core/formula/derivative.h"
#include "core/formula/elementwise.h"

namespace stepwell {

NodeId PredictorOf(const Expressions& expressions, Loss loss) {
  const Graph& graph = expressions.graph;
  const Node top = graph[expressions.right];
  if (loss == Loss::kPoisson && top.op == Op::kExp) return top.a;
  if (loss == Loss::kLogistic && top.op == Op::kSigmoid) return top.a;
  return expressions.right;
}

Program CompiledModel::Compile(const Formula& formula, Loss loss) {
  auto [graph, right, left, weight] = formula.expressions();
  const NodeId value = PredictorOf(formula.expressions(), loss);
  std::vector<NodeId> outputs = Differentiate(graph, value, formula.parameters().size());
  is_derivative_.resize(formula.columns().size());
  for (const NodeId derivative : outputs) {
    const Node node = graph[derivative];
    is_linear_ &= !node.reads_parameters;
    is_intercept_.push_back(node.op == Op::kConstant);
    if (node.op == Op::kColumn) is_derivative_[node.a] = true;
  }
  // A step in a parameter has a derivative of 0, but is not linear.
  const std::vector<bool> needed = graph.Reachable({&value, 1});
  for (NodeId id = 0; id <= value; ++id) {
    is_linear_ &= !(needed[id] && graph[id].op == Op::kSign && graph[id].reads_parameters);
  }
  outputs.insert(outputs.end(), {is_linear_ ? OffsetOf(graph, value) : value, left,
                                 weight.value_or(graph.Constant(1))});
  return {graph, outputs};
}

size_t CompiledModel::BlockRows(size_t rows) const {
  constexpr size_t kValuesInCache = 1 << 16;
  const size_t fitting = std::bit_floor(kValuesInCache / program_.registers());
  return std::min(PaddedRows(rows), std::clamp<size_t>(fitting, 64, 1024));
}

}  // namespace stepwell
