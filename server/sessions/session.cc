#include "server/sessions/session.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "core/error/error.h"
#include "proto/convert/optimizer.h"
#include "proto/convert/tensor.h"

namespace stepwell::server {
namespace {

absl::Status CheckSeconds(absl::string_view field, double seconds) {
  if (seconds > 0 && std::isfinite(seconds)) return absl::OkStatus();
  return Error(reason::kInvalidOption, "settings.", field, " is ", Digits(seconds),
               "; it must be a finite number above 0");
}

}  // namespace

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
  return settings;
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
    value_bytes_ += parameter.values.size();
    name_bytes_ += parameter.name.size();
  }
}

absl::StatusOr<Session> Session::Restore(
    const v1::Session& description, size_t bytes,
    absl::FunctionRef<absl::Status(std::span<std::byte>)> fill) {
  STEPWELL_ASSIGN_OR_RETURN(v1::SessionSettings settings, ResolveSettings(description.settings()));
  STEPWELL_ASSIGN_OR_RETURN(const OptimizerSpec spec, FromProto(description.optimizer()));
  STEPWELL_ASSIGN_OR_RETURN(const Settings rule, Settings::Resolve(spec));
  STEPWELL_RETURN_IF_ERROR(CheckTensorCount(description.tensors().size()));
  const auto wrong_size = [&] {
    return Error(reason::kInvalidTensor, "the tensors do not take the ", bytes, " bytes given");
  };

  std::vector<Parameter> parameters;
  size_t taken = 0;
  for (const v1::TensorInfo& tensor : description.tensors()) {
    STEPWELL_ASSIGN_OR_RETURN(ParameterInfo info, FromProto(tensor));
    STEPWELL_ASSIGN_OR_RETURN(const size_t array_bytes, Parameter::ArrayBytes(info));
    taken += array_bytes * rule.ArraysPerParameter();
    if (taken > bytes) return wrong_size();
    STEPWELL_ASSIGN_OR_RETURN(Parameter parameter, Parameter::Allocate(std::move(info), rule));
    STEPWELL_RETURN_IF_ERROR(fill(parameter.values.bytes()));
    for (const Buffer& slot : parameter.slots) {
      if (slot) STEPWELL_RETURN_IF_ERROR(fill(slot.bytes()));
    }
    parameters.push_back(std::move(parameter));
  }
  if (taken != bytes) return wrong_size();
  STEPWELL_ASSIGN_OR_RETURN(Optimizer optimizer, Optimizer::Restore(rule, std::move(parameters)));
  Session session(description.session_id(), std::move(optimizer), std::move(settings));
  session.step = description.step();
  return session;
}

v1::Session Session::Describe() const {
  v1::Session description;
  description.set_session_id(id);
  description.set_incarnation(IncarnationText());
  description.set_step(step);
  *description.mutable_optimizer() = *ToProto(optimizer.settings().ToSpec());
  *description.mutable_settings() = settings;
  for (const Parameter& parameter : optimizer.parameters()) {
    *description.add_tensors() = ToProto(parameter);
  }
  return description;
}

v1::SessionSummary Session::Summarize() const {
  v1::SessionSummary summary;
  summary.set_step(step);
  summary.set_rule(std::string(optimizer.settings().rule().name));
  summary.set_tensor_count(optimizer.parameters().size());
  summary.set_parameter_count(elements_);
  summary.set_bytes(ArrayBytes());
  return summary;
}

std::vector<std::span<const std::byte>> Session::Arrays() const {
  std::vector<std::span<const std::byte>> arrays;
  for (const Parameter& parameter : optimizer.parameters()) {
    arrays.emplace_back(parameter.values.bytes());
    for (const Buffer& slot : parameter.slots) {
      if (slot) arrays.emplace_back(slot.bytes());
    }
  }
  return arrays;
}

size_t Session::ArrayBytes(const Settings& rule_settings) const {
  return value_bytes_ * rule_settings.ArraysPerParameter();
}

size_t Session::Footprint() const {
  return EstimateFootprint(ArrayBytes(), optimizer.parameters().size(), name_bytes_) +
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

void Session::Advance(const v1::WriteId& write_id, uint64_t steps, absl::Time now) {
  writers.Remember(write_id, step, now);
  step += steps;
  ++revision;
  changed_at = now;
}

void Session::ForgetOldWriters(absl::Time now) {
  writers.Forget(now - absl::Seconds(settings.remember_writers_seconds()), step);
}

}  // namespace stepwell::server
