#include "server/sessions/changes.h"

#include <utility>

#include "core/error/error.h"
#include "proto/convert/optimizer.h"

namespace stepwell::server {
namespace {

absl::StatusOr<PlannedChange> DecodeTensors(const Session& session, absl::string_view field,
                                            const TensorMessages& tensors, PayloadBytes payload) {
  if (tensors.empty()) return Error(reason::kInvalidRequest, field, " is empty; give at least one");
  PlannedChange change{.decoder = TensorDecoder(payload, &session.optimizer), .steps = 1};
  STEPWELL_ASSIGN_OR_RETURN(change.tensors, change.decoder.Last(tensors));
  for (const TensorView& tensor : change.tensors) change.touched_bytes += tensor.bytes.size();
  return change;
}

template <class Request>
absl::Status ReplayAs(Session& session, const std::string& serialized, absl::Time time,
                      PayloadBytes payload) {
  Request request;
  if (!request.ParseFromString(serialized)) return Error(reason::kDamaged, "unreadable log entry");
  if constexpr (std::is_same_v<Request, v1::StepRequest>) request.set_reply(v1::REPLY_NONE);
  STEPWELL_ASSIGN_OR_RETURN(const PlannedChange change, Plan(session, request, payload));
  change.Apply();
  session.Advance(request.write_id(), change.steps, time);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StepOptions> OptionsOf(const v1::StepRequest& request) {
  if (!v1::Reply_IsValid(request.reply())) {
    return Error(reason::kInvalidRequest, "reply is ", request.reply(),
                 "; it must be REPLY_PARAMETERS, REPLY_UPDATES or REPLY_NONE");
  }
  StepOptions options;
  options.reply = request.reply() == v1::REPLY_NONE      ? Reply::kNone
                  : request.reply() == v1::REPLY_UPDATES ? Reply::kUpdates
                                                         : Reply::kParameters;
  if (request.has_lr()) options.overrides["lr"] = request.lr();
  if (request.reply_dtype() != v1::DTYPE_UNSPECIFIED) {
    STEPWELL_ASSIGN_OR_RETURN(options.reply_dtype, FromProto(request.reply_dtype(), "reply"));
  }
  return options;
}

absl::StatusOr<PlannedChange> Plan(Session& session, const v1::StepRequest& request,
                                   PayloadBytes payload) {
  STEPWELL_ASSIGN_OR_RETURN(const StepOptions options, OptionsOf(request));
  STEPWELL_ASSIGN_OR_RETURN(PlannedChange change,
                            DecodeTensors(session, "gradients", request.gradients(), payload));
  STEPWELL_ASSIGN_OR_RETURN(change.step, session.optimizer.PlanStep(change.tensors, options));
  return change;
}

absl::StatusOr<PlannedChange> Plan(Session& session, const v1::SetParametersRequest& request,
                                   PayloadBytes payload) {
  if (!request.has_expected_step()) {
    return Error(reason::kInvalidRequest,
                 "expected_step is missing; give the step that the new values are based on");
  }
  if (request.expected_step() != session.step) {
    return Error(reason::kStepMismatch, "expected_step is ", request.expected_step(),
                 ", but session ", Quote(session.id), " is at step ", session.step);
  }
  STEPWELL_ASSIGN_OR_RETURN(PlannedChange change,
                            DecodeTensors(session, "parameters", request.parameters(), payload));
  STEPWELL_ASSIGN_OR_RETURN(change.other, session.optimizer.PlanSetParameters(change.tensors));
  return change;
}

absl::StatusOr<PlannedChange> Plan(Session& session, const v1::SetOptionsRequest& request,
                                   PayloadBytes payload) {
  STEPWELL_ASSIGN_OR_RETURN(const OptimizerSpec spec, FromProto(request.optimizer()));
  const Settings& present = session.optimizer.settings();
  if (spec.rule != present.rule().name) {
    return Error(reason::kInvalidOption, "optimizer is ", Quote(spec.rule), ", but session ",
                 Quote(session.id), " uses ", present.rule().name, ", and a rule cannot change");
  }
  PlannedChange change{TensorDecoder(payload)};
  STEPWELL_ASSIGN_OR_RETURN(change.other, session.optimizer.PlanSetOptions(spec.options));
  change.touched_bytes = session.ArrayBytes(*present.With(spec.options));
  change.added_bytes = change.touched_bytes - std::min(change.touched_bytes, session.ArrayBytes());
  return change;
}

absl::StatusOr<PlannedChange> Plan(Session& session, const v1::ResetStateRequest& request,
                                   PayloadBytes payload) {
  const std::vector<absl::string_view> names(request.names().begin(), request.names().end());
  PlannedChange change{.decoder = TensorDecoder(payload), .touched_bytes = session.ArrayBytes()};
  STEPWELL_ASSIGN_OR_RETURN(change.other, session.optimizer.PlanResetState(names));
  return change;
}

store::v1::Change LogEntry(const google::protobuf::Message& request) {
  store::v1::Change change;
  const google::protobuf::Descriptor* type = request.GetDescriptor();
  request.SerializeToString(
      type == v1::StepRequest::descriptor()            ? change.mutable_step()
      : type == v1::SetParametersRequest::descriptor() ? change.mutable_set_parameters()
      : type == v1::SetOptionsRequest::descriptor()    ? change.mutable_set_options()
                                                       : change.mutable_reset_state());
  return change;
}

absl::Status Replay(Session& session, const store::v1::Change& change, PayloadBytes payload) {
  const absl::Time time = absl::FromUnixMicros(change.time());
  switch (change.kind_case()) {
    case store::v1::Change::kStep:
      return ReplayAs<v1::StepRequest>(session, change.step(), time, payload);
    case store::v1::Change::kSetParameters:
      return ReplayAs<v1::SetParametersRequest>(session, change.set_parameters(), time, payload);
    case store::v1::Change::kSetOptions:
      return ReplayAs<v1::SetOptionsRequest>(session, change.set_options(), time, payload);
    case store::v1::Change::kResetState:
      return ReplayAs<v1::ResetStateRequest>(session, change.reset_state(), time, payload);
    default:
      return Error(reason::kDamaged, "a log entry is of an unknown kind");
  }
}

}  // namespace stepwell::server
