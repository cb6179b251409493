#pragma once

// What the sessions commands print, for people or as JSON.

#include <vector>

#include "client/cpp/session.h"
#include "nlohmann/json_fwd.hpp"

namespace stepwell::cli {

// By name: a number for a scalar, and otherwise a flat array.
nlohmann::ordered_json ToJson(const std::vector<TensorView>& tensors);

void PrintSession(const v1::Session& session, bool json);
void PrintSummaries(const std::vector<v1::SessionSummary>& sessions, bool json);

}  // namespace stepwell::cli
