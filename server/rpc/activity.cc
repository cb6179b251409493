#include "server/rpc/activity.h"

#include "absl/time/clock.h"

namespace stepwell::server {

Activity::Activity(absl::Duration stall_timeout)
    : stall_timeout_(stall_timeout), watchdog_(stall_timeout / 4, [this] { CancelStalled(); }) {}

bool Activity::BeginRequest() {
  ++requests_;
  if (!draining_) return true;
  EndRequest();
  return false;
}

void Activity::Drain(absl::Duration grace) {
  draining_ = true;
  const absl::Time deadline = absl::Now() + grace;
  while (requests_ > 0 && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(1));
}

void Activity::Watch(grpc::ServerContext& call) {
  const std::lock_guard lock(mutex_);
  deadlines_[&call] = absl::Now() + stall_timeout_;
}

void Activity::Unwatch(grpc::ServerContext& call) {
  const std::lock_guard lock(mutex_);
  deadlines_.erase(&call);
}

void Activity::CancelStalled() {
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  for (const auto& [call, deadline] : deadlines_) {
    if (deadline < now) call->TryCancel();
  }
}

}  // namespace stepwell::server
