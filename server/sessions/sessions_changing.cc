// How every change is made (check, log, sync, apply, reply), and the requests other than steps.

#include <utility>

#include "absl/time/clock.h"
#include "server/sessions/changes.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {

Task<absl::Status> Sessions::Perform(const Turn& turn, const google::protobuf::Message& request,
                                     const v1::WriteId& write_id, const Payload& payload,
                                     const PlannedChange& change,
                                     std::span<std::byte* const> replies) {
  Session& session = turn.session();
  const size_t writers = (1 + change.contributors.size()) * Writers::FootprintOf(write_id.writer());
  STEPWELL_CO_RETURN_IF_ERROR(co_await budget_.Resize(
      turn->memory, turn->Footprint() + change.added_bytes() + writers, "the session"));
  const absl::Time now = absl::Now();
  STEPWELL_CO_RETURN_IF_ERROR(
      co_await turn->journal.Log(session, request, payload.bytes, change, now));
  co_await executor_.EnterFor(change.touched_bytes);
  change.Apply(replies);
  session.Advance(write_id, change.contributors, change.steps, now);
  co_return absl::OkStatus();
}

template <class Response, class Request>
Answer<Response> Sessions::ChangeOnce(const Request& request, Payload payload) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  Session& session = turn.session();
  STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated, session.IsRepeat(request.write_id()));
  if (!repeated) {
    co_await executor_.EnterFor(payload.bytes.size());
    STEPWELL_CO_ASSIGN_OR_RETURN(const PlannedChange change, Plan(session, request, payload.bytes));
    const std::span<std::byte* const> no_replies;
    STEPWELL_CO_RETURN_IF_ERROR(
        co_await Perform(turn, request, request.write_id(), payload, change, no_replies));
  }
  WithPayload<Response> reply;
  if constexpr (std::is_same_v<Response, v1::SetParametersResponse>) {
    reply.message.set_step(session.step);
    reply.message.set_repeated(repeated);
  } else {
    *reply.message.mutable_session() = session.Describe();
  }
  co_return reply;
}

Answer<v1::SetParametersResponse> Sessions::Attempt(const v1::SetParametersRequest& request,
                                                    Envelope envelope) {
  return ChangeOnce<v1::SetParametersResponse>(request, std::move(envelope.payload));
}

Answer<v1::SetOptionsResponse> Sessions::Attempt(const v1::SetOptionsRequest& request,
                                                 Envelope envelope) {
  return ChangeOnce<v1::SetOptionsResponse>(request, std::move(envelope.payload));
}

Answer<v1::ResetStateResponse> Sessions::Attempt(const v1::ResetStateRequest& request,
                                                 Envelope envelope) {
  return ChangeOnce<v1::ResetStateResponse>(request, std::move(envelope.payload));
}

Task<absl::StatusOr<uint64_t>> Sessions::WriteBack(SessionCopy copy, uint64_t steps) {
  Session& next = copy.session;
  const std::string incarnation = next.IncarnationText();
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn, co_await cache_.Open(next.id, incarnation));
  const absl::Status changed =
      Error(reason::kStepMismatch, "session ", Quote(next.id), " has changed since step ",
            next.step, ", so it was left as it is");
  if (turn->session->revision != next.revision) co_return changed;
  next.request_id = turn->session->request_id;
  next.writers = turn->session->writers;
  next.Advance(v1::WriteId(), WriteIds(), steps, absl::Now());
  const absl::Status installed = co_await Install(turn, std::move(copy));
  STEPWELL_CO_RETURN_IF_ERROR(HasReason(installed, reason::kStoreConflict) ? changed : installed);
  co_return turn->session->step;
}

}  // namespace stepwell::server
