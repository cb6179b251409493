// The requests that begin and end sessions.

#include <utility>

#include "proto/convert/configuration.h"
#include "proto/convert/tensor.h"
#include "server/sessions/safetensors.h"
#include "server/sessions/session_settings.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {
namespace {

// So that every reply that describes a session, or names all its tensors, can be delivered.
constexpr size_t kMaxDescriptionBytes = size_t{3} << 19;

bool MadeBy(const Session& session, const std::string& request_id) {
  return !request_id.empty() && request_id == session.request_id;
}

absl::Status AlreadyExists(const Session& session) {
  return Error(reason::kSessionExists, "session ", Quote(session.id), " already exists, at step ",
               session.step);
}

absl::Status CheckJoinable(const Session& session, const Blueprint& wanted,
                           const v1::SessionSettings& settings) {
  const auto differs = [&](const auto&... how) {
    return Error(reason::kSessionDiffers, "session ", Quote(session.id), " exists, but ", how...);
  };
  const Optimizer& optimizer = session.optimizer;
  for (const ParameterInfo& tensor : wanted.parameters) {
    const Parameter* held = optimizer.Find(tensor.name).value_or(nullptr);
    if (held == nullptr) return differs("has no tensor ", Quote(tensor.name));
    const absl::string_view held_rule = optimizer.SettingsOf(*held).rule().name;
    const absl::string_view rule = wanted.groups[tensor.group].settings.rule().name;
    if (held_rule != rule) return differs("uses ", held_rule, ", not ", rule);
    if (held->dtype != tensor.dtype || held->shape != tensor.shape) {
      return differs("its ", Quote(tensor.name), " is ", NameOf(held->dtype), " ",
                     ToString(held->shape), ", not ", NameOf(tensor.dtype), " ",
                     ToString(tensor.shape));
    }
    if (held->group != tensor.group) {
      return differs("its ", Quote(tensor.name), " is in group ", held->group, ", not ",
                     tensor.group);
    }
  }
  if (optimizer.parameters().size() != wanted.parameters.size()) {
    return differs("has ", optimizer.parameters().size(), " tensors, not ",
                   wanted.parameters.size());
  }
  if (session.settings.workers() != settings.workers()) {
    return differs("has ", session.settings.workers(), " workers, not ", settings.workers());
  }
  return absl::OkStatus();
}

}  // namespace

Sessions::Sessions(Store& store, MemoryBudget& budget, Executor& executor)
    : store_(store),
      budget_(budget),
      executor_(executor),
      cache_(store, budget, executor),
      upkeep_(store, cache_, executor) {
  budget.set_reclaim([this](size_t bytes) {
    if (cache_.Evict(bytes) < bytes) upkeep_.Hurry();
  });
}

Sessions::~Sessions() { budget_.set_reclaim(nullptr); }

Answer<v1::CreateSessionResponse> Sessions::Attempt(const v1::CreateSessionRequest& request,
                                                    Envelope envelope) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Configuration configuration, ConfigurationOf(request));
  STEPWELL_CO_ASSIGN_OR_RETURN(v1::SessionSettings settings, ResolveSettings(request.settings()));

  TensorDecoder decoder(envelope.payload.bytes);
  STEPWELL_CO_ASSIGN_OR_RETURN(const auto tensors, decoder.Last(request.parameters()));
  STEPWELL_CO_ASSIGN_OR_RETURN(const Blueprint blueprint, Blueprint::For(configuration, tensors));
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn,
                               co_await Claim(request.session_id(), request.request_id()));

  WithPayload<v1::CreateSessionResponse> reply;
  reply.message.set_created(!turn->session || MadeBy(turn.session(), request.request_id()));
  if (!reply.message.created()) {
    STEPWELL_CO_RETURN_IF_ERROR(request.exist_ok()
                                    ? CheckJoinable(turn.session(), blueprint, settings)
                                    : AlreadyExists(turn.session()));
  } else if (!turn->session) {
    STEPWELL_CO_ASSIGN_OR_RETURN(Reservation memory,
                                 co_await budget_.Reserve(blueprint.ArrayBytes(), "the session"));
    co_await executor_.EnterFor(memory.bytes());
    STEPWELL_CO_ASSIGN_OR_RETURN(Optimizer optimizer, Optimizer::Configure(configuration, tensors));
    SessionCopy made{std::move(memory), {request.session_id(), std::move(optimizer), settings}};
    made.session.request_id = request.request_id();
    STEPWELL_CO_RETURN_IF_ERROR(co_await Install(turn, std::move(made)));
  }
  *reply.message.mutable_session() = turn->session->Describe();
  co_return reply;
}

Answer<v1::CloneSessionResponse> Sessions::Attempt(const v1::CloneSessionRequest& request,
                                                   Envelope /*envelope*/) {
  STEPWELL_CO_RETURN_IF_ERROR(CheckId("new_session_id", request.new_session_id()));
  STEPWELL_CO_ASSIGN_OR_RETURN(SessionCopy copy,
                               co_await Copy(request.session_id(), request.incarnation()));
  WithPayload<v1::CloneSessionResponse> reply;
  STEPWELL_CO_ASSIGN_OR_RETURN(
      *reply.message.mutable_session(),
      co_await Establish(request.new_session_id(), request.request_id(), std::move(copy)));
  co_return reply;
}

Answer<v1::ImportSessionResponse> Sessions::Attempt(const v1::ImportSessionRequest& request,
                                                    Envelope envelope) {
  STEPWELL_CO_ASSIGN_OR_RETURN(
      Reservation memory, co_await budget_.Reserve(envelope.payload.bytes.size(), "the session"));
  co_await executor_.Enter();
  STEPWELL_CO_ASSIGN_OR_RETURN(Session session, ReadSafetensors(envelope.payload.bytes));
  envelope.payload = Payload();
  SessionCopy made{std::move(memory), std::move(session)};
  WithPayload<v1::ImportSessionResponse> reply;
  STEPWELL_CO_ASSIGN_OR_RETURN(
      *reply.message.mutable_session(),
      co_await Establish(request.session_id(), request.request_id(), std::move(made)));
  co_return reply;
}

Answer<v1::DeleteSessionResponse> Sessions::Attempt(const v1::DeleteSessionRequest& request,
                                                    Envelope /*envelope*/) {
  const std::string& id = request.session_id();
  STEPWELL_CO_RETURN_IF_ERROR(CheckId("session_id", id));
  const Turn turn = co_await cache_.Take(id);
  // Loading is only needed to learn the incarnation, so a damaged session can always be deleted.
  if (request.incarnation().empty()) {
    co_await executor_.Enter();
    const absl::StatusOr<std::optional<Head>> head = store_.Find(id);
    if (head.ok() && !*head) co_return NoSuchSession(id);
  } else {
    STEPWELL_CO_RETURN_IF_ERROR(co_await cache_.Require(turn, request.incarnation()));
  }
  const uint64_t token = request.incarnation().empty() ? 0 : turn->journal.token();
  STEPWELL_CO_RETURN_IF_ERROR(co_await turn->journal.Remove(id, token));
  co_await executor_.EnterFor(turn->memory.bytes());
  turn.Unload();
  co_return WithPayload<v1::DeleteSessionResponse>();
}

Task<absl::StatusOr<Sessions::Turn>> Sessions::Claim(const std::string& id,
                                                     const std::string& request_id) {
  STEPWELL_CO_RETURN_IF_ERROR(CheckId("session_id", id));
  if (!request_id.empty()) STEPWELL_CO_RETURN_IF_ERROR(CheckId("request_id", request_id));
  Turn turn = co_await cache_.Take(id);
  STEPWELL_CO_RETURN_IF_ERROR(co_await cache_.Load(turn));
  co_return std::move(turn);
}

Task<absl::Status> Sessions::Install(const Turn& turn, SessionCopy made) {
  if (const size_t size = made.session.Describe().ByteSizeLong(); size > kMaxDescriptionBytes) {
    co_return Error(reason::kLimitExceeded, "the tensors' names and shapes take ", size,
                    " bytes; the limit is ", kMaxDescriptionBytes);
  }
  STEPWELL_CO_RETURN_IF_ERROR(
      co_await budget_.Resize(made.memory, made.session.Footprint(), "the session"));
  STEPWELL_CO_RETURN_IF_ERROR(co_await turn->journal.Save(made.session, /*settle=*/true));
  turn->memory = std::move(made.memory);
  turn->session = std::move(made.session);
  co_return absl::OkStatus();
}

Task<absl::StatusOr<v1::Session>> Sessions::Establish(const std::string& id,
                                                      const std::string& request_id,
                                                      SessionCopy made) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const Turn turn, co_await Claim(id, request_id));
  if (!turn->session) {
    made.session.id = id;
    made.session.request_id = request_id;
    made.session.incarnation = RandomId();
    STEPWELL_CO_RETURN_IF_ERROR(co_await Install(turn, std::move(made)));
  } else if (!MadeBy(turn.session(), request_id)) {
    co_return AlreadyExists(turn.session());
  }
  co_return turn->session->Describe();
}

}  // namespace stepwell::server
