#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/activity.h"
#include "server/rpc/routes.h"

namespace stepwell::server {

class Guard;

// The most that one message of a request may hold. Larger tensors travel in chunks.
inline constexpr int kMaxRequestBytes = 16 << 20;

// Accepts gRPC calls, and runs each one's handler as a coroutine.
class Listener {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one, or unix:PATH. `metrics` may be null.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const std::string& address, Routes routes,
                                                         const Guard& guard, Activity& activity,
                                                         Metrics* metrics, size_t memory_limit);

  // Cancels the calls that are left, and waits for their handlers.
  virtual ~Listener() = default;

  // With the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace stepwell::server
