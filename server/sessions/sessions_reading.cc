// The requests that change nothing.

#include <algorithm>
#include <utility>

#include "server/sessions/safetensors.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;

// Describes what a read asks for, and returns the arrays to copy, in the reply's order.
absl::StatusOr<std::vector<const Buffer*>> DescribeRead(const Optimizer& optimizer,
                                                        const v1::ReadSessionRequest& request,
                                                        v1::ReadSessionResponse& response,
                                                        ReplyTensors& tensors) {
  if (!v1::Contents_IsValid(request.contents()) || !v1::Encoding_IsValid(request.encoding())) {
    return Error(reason::kInvalidRequest, "contents or encoding has an unknown value");
  }
  const std::vector<absl::string_view> names(request.names().begin(), request.names().end());
  STEPWELL_ASSIGN_OR_RETURN(const auto parameters, optimizer.Select(names));
  std::vector<const Buffer*> arrays;
  for (const Parameter* parameter : parameters) {
    if (request.contents() == v1::CONTENTS_STATE) break;
    tensors.Add(*response.add_parameters(), parameter->name, *parameter, parameter->dtype,
                request.encoding());
    arrays.push_back(&parameter->values);
  }
  for (const Parameter* parameter : parameters) {
    if (request.contents() != v1::CONTENTS_STATE && request.contents() != v1::CONTENTS_ALL) break;
    v1::TensorState& state = *response.add_state();
    state.set_name(parameter->name);
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      if (!parameter->slots[slot]) continue;
      tensors.Add(*state.add_slots(), optimizer.settings().rule().slots[slot].name, *parameter,
                  parameter->dtype, request.encoding());
      arrays.push_back(&parameter->slots[slot]);
    }
  }
  return arrays;
}

}  // namespace

Answer<v1::GetSessionResponse> Sessions::Handle(const v1::GetSessionRequest& request,
                                                Payload /*payload*/) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  WithPayload<v1::GetSessionResponse> reply;
  *reply.message.mutable_session() = turn->session->Describe();
  co_return reply;
}

Answer<v1::ListSessionsResponse> Sessions::Handle(const v1::ListSessionsRequest& request,
                                                  Payload /*payload*/) {
  if (request.page_size() < 0) {
    co_return Error(reason::kInvalidRequest, "page_size is ", request.page_size(),
                    "; it cannot be negative");
  }
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  co_await executor_.Enter();
  STEPWELL_CO_ASSIGN_OR_RETURN(std::vector<Head> heads,
                               store_.List(request.page_token(), size + 1));
  WithPayload<v1::ListSessionsResponse> reply;
  if (std::ssize(heads) > size) {
    heads.pop_back();
    reply.message.set_next_page_token(heads.back().name);
  }
  for (const Head& head : heads) {
    v1::SessionSummary& summary = *reply.message.add_sessions();
    summary.set_damaged(head.token == 0 || !summary.ParseFromString(head.summary));
    summary.set_session_id(head.name);
    summary.set_step(cache_.UnsavedStep(head.name).value_or(summary.step()));
  }
  co_return reply;
}

Answer<v1::ReadSessionResponse> Sessions::Handle(const v1::ReadSessionRequest& request,
                                                 Payload /*payload*/) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  WithPayload<v1::ReadSessionResponse> reply;
  reply.message.set_step(turn->session->step);
  ReplyTensors tensors;
  STEPWELL_CO_ASSIGN_OR_RETURN(
      const auto arrays, DescribeRead(turn->session->optimizer, request, reply.message, tensors));
  STEPWELL_CO_RETURN_IF_ERROR(tensors.CheckSize(reply.message));
  // The reply is a copy, so that a slow reader does not hold up the session.
  STEPWELL_CO_ASSIGN_OR_RETURN(Payload copy,
                               co_await budget_.Allocate(tensors.bytes(), "the reply"));
  co_await executor_.EnterFor(tensors.bytes());
  const std::vector<std::byte*> places = tensors.Place(copy);
  for (size_t i = 0; i < arrays.size(); ++i) std::ranges::copy(arrays[i]->bytes(), places[i]);
  reply.payload = tensors.Encode(std::move(copy));
  co_return reply;
}

Answer<v1::ExportSessionResponse> Sessions::Handle(const v1::ExportSessionRequest& request,
                                                   Payload /*payload*/) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await cache_.Open(request.session_id(), request.incarnation()));
  co_await executor_.Enter();
  const SafetensorsWriter file(turn.session());
  WithPayload<v1::ExportSessionResponse> reply;
  reply.message.set_step(turn->session->step);
  STEPWELL_CO_ASSIGN_OR_RETURN(reply.payload, co_await budget_.Allocate(file.size(), "the export"));
  file.Write(reply.payload.bytes);
  co_return reply;
}

Task<absl::StatusOr<SessionCopy>> Sessions::Copy(const std::string& id,
                                                 const std::string& incarnation) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn, co_await cache_.Open(id, incarnation));
  const Session& original = turn.session();
  STEPWELL_CO_ASSIGN_OR_RETURN(Reservation memory,
                               co_await budget_.Reserve(original.Footprint(), "the copy"));
  co_await executor_.EnterFor(original.ArrayBytes());
  SessionCopy copy{std::move(memory), {id, original.optimizer.Clone(), original.settings}};
  copy.session.incarnation = original.incarnation;
  copy.session.step = original.step;
  copy.session.revision = original.revision;
  co_return std::move(copy);
}

}  // namespace stepwell::server
