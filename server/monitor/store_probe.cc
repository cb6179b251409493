#include "server/monitor/store_probe.h"

#include "spdlog/spdlog.h"

namespace stepwell::server {

StoreProbe::StoreProbe(Store& store)
    : store_(store), ticker_(absl::Milliseconds(500), [this] { Ask(); }) {}

bool StoreProbe::answering() const {
  return !failed_ && Clock::now() - answered_at_.load() < std::chrono::seconds(5);
}

void StoreProbe::Ask() {
  // No session has this name.
  const absl::Status status = store_.Find("\x01").status();
  answered_at_ = Clock::now();
  if (failed_.exchange(!status.ok()) != status.ok()) return;
  if (status.ok()) {
    spdlog::info("ready: the store answers again");
  } else {
    spdlog::error("not ready: {}", std::string(status.message()));
  }
}

}  // namespace stepwell::server
