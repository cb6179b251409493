#include "server/sessions/session_settings.h"

#include <cmath>

#include "core/error/error.h"

namespace stepwell::server {
namespace {

absl::Status CheckSeconds(absl::string_view field, double seconds) {
  if (seconds > 0 && std::isfinite(seconds)) return absl::OkStatus();
  return Error(reason::kInvalidOption, "settings.", field, " is ", Digits(seconds),
               "; it must be a finite number above 0");
}

absl::Status CheckCount(absl::string_view field, uint32_t count, uint32_t most) {
  if (count >= 1 && count <= most) return absl::OkStatus();
  return Error(reason::kInvalidOption, "settings.", field, " is ", count, "; it must be from 1 to ",
               most);
}

absl::Status ResolveRounds(v1::SessionSettings& settings) {
  if (!settings.has_workers()) {
    if (!settings.has_quorum() && !settings.has_round_timeout_seconds()) return absl::OkStatus();
    return Error(reason::kInvalidOption, "quorum and round_timeout need workers");
  }
  if (settings.has_max_staleness()) {
    return Error(reason::kInvalidOption,
                 "max_staleness cannot go with workers: a round takes no stale gradient");
  }
  if (!settings.has_quorum()) settings.set_quorum(settings.workers());
  if (!settings.has_round_timeout_seconds()) settings.set_round_timeout_seconds(60);
  STEPWELL_RETURN_IF_ERROR(CheckCount("workers", settings.workers(), kMaxWorkers));
  STEPWELL_RETURN_IF_ERROR(CheckCount("quorum", settings.quorum(), settings.workers()));
  return CheckSeconds("round_timeout_seconds", settings.round_timeout_seconds());
}

}  // namespace

absl::StatusOr<v1::SessionSettings> ResolveSettings(v1::SessionSettings settings) {
  if (!v1::Durability_IsValid(settings.durability())) {
    return Error(reason::kInvalidOption, "settings.durability is ", settings.durability(),
                 "; it must be DURABILITY_EVERY_STEP or DURABILITY_CHECKPOINT");
  }
  if (settings.durability() == v1::DURABILITY_UNSPECIFIED) {
    settings.set_durability(v1::DURABILITY_EVERY_STEP);
  }
  if (!settings.has_remember_writers_seconds()) settings.set_remember_writers_seconds(24 * 3600);
  STEPWELL_RETURN_IF_ERROR(
      CheckSeconds("remember_writers_seconds", settings.remember_writers_seconds()));
  if (settings.has_expire_after_seconds()) {
    STEPWELL_RETURN_IF_ERROR(CheckSeconds("expire_after_seconds", settings.expire_after_seconds()));
  }
  STEPWELL_RETURN_IF_ERROR(ResolveRounds(settings));
  return settings;
}

}  // namespace stepwell::server
