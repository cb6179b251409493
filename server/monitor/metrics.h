#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace stepwell::server {

// What is read only when the metrics are asked for.
struct Levels {
  struct Namespace {
    std::string name;
    uint64_t memory_used;
    uint64_t memory_capacity;
    uint64_t runs;
    // Unknown while the store does not answer.
    std::optional<uint64_t> sessions;
    std::optional<uint64_t> session_bytes;
  };

  bool ready = false;
  std::vector<Namespace> namespaces;
};

// What the server counts. No label takes its value from a request. Thread-safe.
class Metrics {
 public:
  using Clock = std::chrono::steady_clock;

  Metrics();
  ~Metrics();

  // `type` is the name of the request's message type.
  void CountRequest(absl::string_view type, Clock::time_point began);
  void CountStep(bool repeated);
  void CountRefusal(const absl::Status& status);
  void CountCommit(Clock::time_point began);

  // In Prometheus's text format.
  std::string Render(const Levels& levels) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace stepwell::server
