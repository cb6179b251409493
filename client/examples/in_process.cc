// Optimizes with the core library alone: no server, gRPC or protobuf.

#include <array>
#include <iostream>

#include "core/error/error.h"
#include "core/optimizer/optimizer.h"

namespace {

// Fits w to 2 by Nesterov's momentum.
absl::Status Descend() {
  STEPWELL_ASSIGN_OR_RETURN(
      stepwell::Optimizer optimizer,
      stepwell::Optimizer::Create({"nesterov", {{"lr", 0.1}}}, {{"w", std::array{0.0}}}));
  const std::span<const double> w = optimizer.Values<double>("w");
  for (int step = 0; step < 100; ++step) {
    STEPWELL_RETURN_IF_ERROR(optimizer.Step({{"w", std::array{2 * (w[0] - 2)}}}));
  }
  std::cout << "w=" << w[0] << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Descend();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
