#include "server/runs/session_link.h"

#include <cmath>
#include <vector>

#include "core/error/error.h"
#include "core/kernels/kernels.h"

namespace stepwell::server {
namespace {

void AppendWidened(const Parameter& parameter, const Buffer& array, std::vector<double>& values) {
  const size_t first = values.size();
  values.resize(first + parameter.size());
  Convert(parameter.dtype, array.data(), DType::kFloat64,
          std::as_writable_bytes(std::span(values).subspan(first)).data(), parameter.size());
}

void StoreNarrowed(std::span<const double> values, const Parameter& parameter, Buffer& array) {
  Convert(DType::kFloat64, std::as_bytes(values).data(), parameter.dtype, array.data(),
          parameter.size());
}

// A value on a bound may have been rounded to the far side of it.
void KeepInBounds(Parameter& parameter) {
  if (parameter.dtype != DType::kFloat32) return;
  for (float& value : parameter.values.as<float>()) {
    if (value < parameter.bounds.lower) value = std::nextafter(value, INFINITY);
    if (value > parameter.bounds.upper) value = std::nextafter(value, -INFINITY);
  }
}

std::string SlotName(const Optimizer& optimizer, size_t slot) {
  return std::string(optimizer.settings().rule().slots[slot].name);
}

absl::Status AddToStart(const Parameter& parameter, Job& job) {
  if (job.order.size() + parameter.size() > kMaxParameters) {
    return Error(reason::kLimitExceeded, "a run takes at most ", kMaxParameters, " parameters");
  }
  std::vector<double> values;
  AppendWidened(parameter, parameter.values, values);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = job.order.emplace_back(
        values.size() == 1 ? parameter.name : absl::StrCat(parameter.name, i + 1));
    if (!job.options.start.emplace(name, values[i]).second) {
      return Error(reason::kInvalidRequest, "two of the session's tensors give the name ",
                   Quote(name));
    }
    if (parameter.bounds != Bounds()) {
      job.options.bounds[name] = parameter.bounds;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StartFrom(const Optimizer& optimizer, Job& job) {
  RunOptions& options = job.options;
  if (!options.start.empty() || !options.bounds.empty() || options.optimizer) {
    return Error(reason::kInvalidOption,
                 "a run takes its start, bounds and optimizer from its session; leave them out");
  }
  if (optimizer.groups().size() > 1 || optimizer.clipping().value || optimizer.clipping().norm) {
    return Error(reason::kInvalidRequest,
                 "a run has one rule and does not clip, so it cannot carry on a session with "
                 "groups or clipping");
  }
  job.order.clear();
  options.optimizer = optimizer.settings().ToSpec();
  const Parameter& first = optimizer.parameters().front();
  options.state = RuleState{.steps = static_cast<int64_t>(first.steps),
                            .progress = optimizer.groups()[0].progress};
  for (const Parameter& parameter : optimizer.parameters()) {
    if (parameter.steps != first.steps) {
      return Error(reason::kInvalidRequest, "a run moves all parameters together, but ",
                   Quote(first.name), " has had ", first.steps, " steps and ",
                   Quote(parameter.name), " ", parameter.steps, "; reset the session's state");
    }
    STEPWELL_RETURN_IF_ERROR(AddToStart(parameter, job));
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      if (!parameter.slots[slot]) continue;
      AppendWidened(parameter, parameter.slots[slot],
                    options.state->slots[SlotName(optimizer, slot)]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Optimizer> AfterRun(const Optimizer& optimizer, const Summary& summary) {
  std::vector<Parameter> parameters;
  size_t first = 0;
  for (const Parameter& original : optimizer.parameters()) {
    Parameter& parameter = parameters.emplace_back(original.Clone());
    StoreNarrowed(std::span(summary.parameters).subspan(first), parameter, parameter.values);
    KeepInBounds(parameter);
    for (size_t slot = 0; summary.state && slot < kMaxSlots; ++slot) {
      if (!parameter.slots[slot]) continue;
      const std::span<const double> values = summary.state->slots.at(SlotName(optimizer, slot));
      StoreNarrowed(values.subspan(first), parameter, parameter.slots[slot]);
    }
    if (summary.state) parameter.steps = summary.state->steps;
    first += parameter.size();
  }
  Group group = optimizer.groups()[0];
  if (summary.state) group.progress = summary.state->progress;
  return Optimizer::Adopt({group}, Clipping(), std::move(parameters));
}

}  // namespace stepwell::server
