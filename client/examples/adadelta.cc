// Minimises (x1-2)^2 + (x2-3)^2 with AdaDelta. The gradients are ours; the state is the server's.
//
// Usage: stepwell-example-adadelta [ADDRESS]

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>

#include "client/cpp/client.h"
#include "core/error/error.h"

namespace {

absl::Status Minimize(const stepwell::Client& client) {
  std::array x = {0.0, 0.0};
  STEPWELL_ASSIGN_OR_RETURN(const stepwell::Session session,
                            client.CreateSession("adadelta-" + stepwell::RandomName(),
                                                 {"adadelta", {{"rho", 0.9}}}, {{"x", x}}));
  uint64_t steps = 0;
  for (bool converged = false; !converged && steps < 1000;) {
    const std::array gradient = {2 * (x[0] - 2), 2 * (x[1] - 3)};
    STEPWELL_ASSIGN_OR_RETURN(const stepwell::StepResult result, session.Step({{"x", gradient}}));
    std::ranges::copy(result.parameters.Values<double>("x"), x.begin());
    steps = result.step;
    converged = std::max(std::abs(gradient[0]), std::abs(gradient[1])) < 1e-4;
  }
  std::cout << "stopped after " << steps << " steps at x1=" << stepwell::Digits(x[0])
            << " x2=" << stepwell::Digits(x[1]) << "\n";
  return session.Delete();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Minimize(stepwell::Client(argc > 1 ? argv[1] : "127.0.0.1:50051"));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
