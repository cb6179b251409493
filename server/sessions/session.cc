#include "server/sessions/session.h"

#include <algorithm>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "core/error/error.h"
#include "proto/convert/configuration.h"
#include "server/sessions/session_settings.h"

namespace stepwell::server {

absl::Status CheckId(absl::string_view field, absl::string_view id) {
  if (id.size() > kMaxIdLength) {
    return Error(reason::kLimitExceeded, field, " has ", id.size(), " bytes; the limit is ",
                 kMaxIdLength);
  }
  if (id.empty()) return Error(reason::kInvalidRequest, field, " is missing");
  if (std::ranges::any_of(id, absl::ascii_iscntrl)) {
    return Error(reason::kInvalidRequest, field, " ", Quote(id), " has a control character");
  }
  return absl::OkStatus();
}

size_t EstimateFootprint(size_t array_bytes, size_t tensor_count, size_t name_bytes) {
  constexpr size_t kPerSession = 1536;
  constexpr size_t kPerTensor = 640;
  return array_bytes + kPerSession + kPerTensor * tensor_count + 2 * name_bytes;
}

uint64_t RandomId() {
  thread_local absl::BitGen random;
  return absl::Uniform<uint64_t>(random, 1, UINT64_MAX);
}

Session::Session(std::string id, Optimizer optimizer, v1::SessionSettings settings)
    : id(std::move(id)),
      optimizer(std::move(optimizer)),
      settings(std::move(settings)),
      incarnation(RandomId()),
      changed_at(absl::Now()) {
  for (const Parameter& parameter : this->optimizer.parameters()) {
    elements_ += parameter.size();
    name_bytes_ += parameter.name.size();
  }
}

absl::StatusOr<Session> Session::Restore(
    const v1::Session& description, size_t bytes,
    absl::FunctionRef<absl::Status(std::span<std::byte>)> fill) {
  STEPWELL_ASSIGN_OR_RETURN(v1::SessionSettings settings, ResolveSettings(description.settings()));
  STEPWELL_RETURN_IF_ERROR(CheckStepCount(description.session_id(), description.step()));
  STEPWELL_ASSIGN_OR_RETURN(Blueprint blueprint, BlueprintOf(description));
  if (blueprint.ArrayBytes() != bytes) {
    return Error(reason::kInvalidTensor, "the tensors take ", blueprint.ArrayBytes(),
                 " bytes, not ", bytes);
  }
  STEPWELL_ASSIGN_OR_RETURN(Optimizer optimizer, Optimizer::Restore(std::move(blueprint), fill));
  Session session(description.session_id(), std::move(optimizer), std::move(settings));
  session.step = description.step();
  return session;
}

v1::Session Session::Describe() const {
  v1::Session description;
  description.set_session_id(id);
  description.set_incarnation(IncarnationText());
  description.set_step(step);
  *description.mutable_settings() = settings;
  stepwell::Describe(optimizer, description);
  return description;
}

v1::SessionSummary Session::Summarize() const {
  v1::SessionSummary summary;
  summary.set_step(step);
  summary.set_rule(std::string(optimizer.settings().rule().name));
  summary.set_tensor_count(optimizer.parameters().size());
  summary.set_parameter_count(elements_);
  summary.set_bytes(optimizer.ArrayBytes());
  return summary;
}

size_t Session::Footprint() const {
  return EstimateFootprint(optimizer.ArrayBytes(), optimizer.parameters().size(), name_bytes_) +
         writers.footprint();
}

std::string Session::IncarnationText() const {
  return absl::StrCat(absl::Hex(incarnation, absl::kZeroPad16));
}

absl::Status Session::CheckIncarnation(const std::string& expected) const {
  if (expected.empty() || expected == IncarnationText()) return absl::OkStatus();
  return Error(reason::kIncarnationChanged, "session ", Quote(id),
               " is not the one that this client knew: it was created again, or went back to a "
               "checkpoint or a backup. It is now at step ",
               step, "; open it again to carry on from there");
}

absl::Time Session::ExpiryAfter(absl::Time changed) const {
  if (!settings.has_expire_after_seconds()) return absl::InfiniteFuture();
  return changed + absl::Seconds(settings.expire_after_seconds());
}

void Session::Advance(const v1::WriteId& write_id, const WriteIds& contributors, uint64_t steps,
                      absl::Time now) {
  writers.Remember(write_id, step, now);
  for (const v1::WriteId& contributor : contributors) writers.Remember(contributor, step, now);
  step += steps;
  ++revision;
  changed_at = now;
}

absl::StatusOr<bool> Session::IsRepeat(const v1::WriteId& write_id) {
  const absl::Duration interval = absl::Seconds(1 + settings.remember_writers_seconds() / 16);
  if (const absl::Time now = absl::Now(); now > forgot_at_ + interval) ForgetOldWriters(now);
  return writers.IsRepeat(write_id);
}

void Session::ForgetOldWriters(absl::Time now) {
  forgot_at_ = now;
  writers.Forget(now - absl::Seconds(settings.remember_writers_seconds()), step);
}

}  // namespace stepwell::server
