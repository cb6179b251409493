#pragma once

#include <atomic>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "grpcpp/server_context.h"
#include "server/async/ticker.h"

namespace stepwell::server {

// What a server's calls are doing, so that it can drain them and cancel the stalled. Thread-safe.
class Activity {
 public:
  explicit Activity(absl::Duration stall_timeout);

  // Counts a request as in progress, unless the server is draining.
  bool BeginRequest();
  void EndRequest() { --requests_; }

  // Refuses new requests, and waits for the others, but no longer than `grace`.
  void Drain(absl::Duration grace);
  bool draining() const { return draining_; }

  // Cancels the call unless this is called again in time, or Unwatch is.
  void Watch(grpc::ServerContext& call);
  void Unwatch(grpc::ServerContext& call);

 private:
  void CancelStalled();

  const absl::Duration stall_timeout_;
  std::atomic<bool> draining_ = false;
  std::atomic<int> requests_ = 0;
  std::mutex mutex_;
  absl::flat_hash_map<grpc::ServerContext*, absl::Time> deadlines_;
  Ticker watchdog_;
};

}  // namespace stepwell::server
