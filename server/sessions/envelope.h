#pragma once

#include <stop_token>

#include "server/memory/budget.h"

namespace stepwell::server {

// What comes with a request.
struct Envelope {
  // Empty unless the request came on a stream. It may be overwritten.
  Payload payload;
  // Ends a request that waits for a round or for a step.
  std::stop_token cancelled;
  bool streamed = false;
};

}  // namespace stepwell::server
