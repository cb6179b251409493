#pragma once

#include <string>
#include <vector>

#include "server/sessions/session.h"
#include "server/sessions/session_settings.h"

namespace stepwell::fuzz {

inline server::Session SampleSession(const std::string& rule) {
  const std::vector<double> vector = {1, 2};
  const std::vector<float> matrix = {1, 2, 3, 4};
  const BoundsByName bounds = {{"x", {-5, 5}}};
  return {"sample", *Optimizer::Create({rule}, {{"x", vector}, {"w", matrix, Shape{2, 2}}}, bounds),
          *server::ResolveSettings({})};
}

}  // namespace stepwell::fuzz
