// The requests that change a session: check, log, sync, apply, reply.

#include <utility>

#include "absl/time/clock.h"
#include "server/sessions/changes.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {
namespace {

// Describes the tensors that a step asks for, and returns the parameter of each.
absl::StatusOr<std::vector<const Parameter*>> DescribeStepReply(const Optimizer& optimizer,
                                                                const v1::StepRequest& request,
                                                                const Payload& payload,
                                                                v1::StepResponse& response,
                                                                ReplyTensors& tensors) {
  STEPWELL_ASSIGN_OR_RETURN(const StepOptions options, OptionsOf(request));
  std::vector<const Parameter*> parameters;
  const bool updates = options.reply == Reply::kUpdates;
  if (options.reply == Reply::kNone || (updates && response.repeated())) return parameters;
  const TensorDecoder decoder(payload.bytes);
  for (const v1::Tensor& gradient : request.gradients()) {
    STEPWELL_ASSIGN_OR_RETURN(const Parameter* parameter, optimizer.Find(gradient.name()));
    tensors.Add(updates ? *response.add_updates() : *response.add_parameters(), parameter->name,
                *parameter, options.reply_dtype.value_or(parameter->dtype),
                decoder.EncodingOf(gradient));
    parameters.push_back(parameter);
  }
  STEPWELL_RETURN_IF_ERROR(tensors.CheckSize(response));
  return parameters;
}

// Whether each tensor of the reply would lie exactly on its gradient.
bool FitsOverGradients(const ReplyTensors& tensors, const Payload& payload,
                       const std::vector<TensorView>& gradients) {
  return !payload.bytes.empty() && tensors.bytes() == payload.bytes.size() &&
         std::ranges::equal(tensors.Place(payload), gradients, {}, {},
                            [](const TensorView& gradient) { return gradient.bytes.data(); });
}

}  // namespace

template <class Request>
Task<absl::Status> Sessions::Perform(const Turn& turn, const Request& request,
                                     const Payload& payload, const PlannedChange& change,
                                     std::span<std::byte* const> replies) {
  Session& session = turn.session();
  const size_t footprint =
      session.Footprint() + change.added_bytes + Writers::FootprintOf(request.write_id().writer());
  STEPWELL_CO_RETURN_IF_ERROR(co_await budget_.Resize(turn->memory, footprint, "the session"));
  const absl::Time now = absl::Now();
  STEPWELL_CO_RETURN_IF_ERROR(
      co_await turn->journal.Log(session, request, payload.bytes, change.steps, now));
  co_await executor_.EnterFor(change.touched_bytes);
  change.Apply(replies);
  session.Advance(request.write_id(), change.steps, now);
  co_return absl::OkStatus();
}

template <class Request>
Task<absl::StatusOr<bool>> Sessions::ChangeOnce(const Turn& turn, const Request& request,
                                                const Payload& payload) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated,
                               turn->session->writers.IsRepeat(request.write_id()));
  if (repeated) co_return true;
  co_await executor_.EnterFor(payload.bytes.size());
  STEPWELL_CO_ASSIGN_OR_RETURN(const PlannedChange change,
                               Plan(turn.session(), request, payload.bytes));
  const std::span<std::byte* const> no_replies;
  STEPWELL_CO_RETURN_IF_ERROR(co_await Perform(turn, request, payload, change, no_replies));
  co_return false;
}

Answer<v1::StepResponse> Sessions::Handle(const v1::StepRequest& request, Payload payload) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  Session& session = turn.session();
  WithPayload<v1::StepResponse> reply;
  STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated, session.writers.IsRepeat(request.write_id()));
  reply.message.set_repeated(repeated);
  co_await executor_.EnterFor(payload.bytes.size());

  std::optional<PlannedChange> change;
  if (!repeated) {
    STEPWELL_CO_ASSIGN_OR_RETURN(change, Plan(session, request, payload.bytes));
  }
  ReplyTensors tensors;
  STEPWELL_CO_ASSIGN_OR_RETURN(
      const auto parameters,
      DescribeStepReply(session.optimizer, request, payload, reply.message, tensors));
  // The kernel reads each gradient element once, so it can leave the reply in its place.
  Payload output = payload;
  if (repeated || !FitsOverGradients(tensors, payload, change->tensors)) {
    STEPWELL_CO_ASSIGN_OR_RETURN(output, co_await budget_.Allocate(tensors.bytes(), "the reply"));
  }
  const std::vector<std::byte*> places = tensors.Place(output);

  if (repeated) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      Convert(parameters[i]->dtype, parameters[i]->values.data(), tensors.dtype(i), places[i],
              parameters[i]->size());
    }
  } else {
    STEPWELL_CO_RETURN_IF_ERROR(co_await Perform(turn, request, payload, *change, places));
    reply.message.set_lr(change->step->lr());
    reply.message.set_gradient_norm(change->step->gradient_norm());
  }
  reply.message.set_step(session.step);
  reply.payload = tensors.Encode(std::move(output));
  co_return reply;
}

Answer<v1::SetParametersResponse> Sessions::Handle(const v1::SetParametersRequest& request,
                                                   Payload payload) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated, co_await ChangeOnce(turn, request, payload));
  WithPayload<v1::SetParametersResponse> reply;
  reply.message.set_step(turn->session->step);
  reply.message.set_repeated(repeated);
  co_return reply;
}

Answer<v1::SetOptionsResponse> Sessions::Handle(const v1::SetOptionsRequest& request,
                                                Payload payload) {
  return ChangeAndDescribe<v1::SetOptionsResponse>(request, std::move(payload));
}

Answer<v1::ResetStateResponse> Sessions::Handle(const v1::ResetStateRequest& request,
                                                Payload payload) {
  return ChangeAndDescribe<v1::ResetStateResponse>(request, std::move(payload));
}

template <class Response, class Request>
Answer<Response> Sessions::ChangeAndDescribe(const Request& request, Payload payload) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  const absl::StatusOr<bool> repeated = co_await ChangeOnce(turn, request, payload);
  STEPWELL_CO_RETURN_IF_ERROR(repeated.status());
  WithPayload<Response> reply;
  *reply.message.mutable_session() = turn->session->Describe();
  co_return reply;
}

Task<absl::StatusOr<uint64_t>> Sessions::WriteBack(SessionCopy copy, uint64_t steps) {
  Session& next = copy.session;
  const std::string incarnation = next.IncarnationText();
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn, co_await cache_.Open(next.id, incarnation));
  if (turn->session->revision != next.revision) {
    co_return Error(reason::kStepMismatch, "session ", Quote(next.id), " has changed since step ",
                    next.step, ", so it was left as it is");
  }
  next.request_id = turn->session->request_id;
  next.writers = turn->session->writers;
  next.Advance(v1::WriteId(), steps, absl::Now());
  STEPWELL_CO_RETURN_IF_ERROR(co_await Install(turn, std::move(copy)));
  co_return turn->session->step;
}

}  // namespace stepwell::server
