// A step: applied at once, recognised as a repeat, or contributed to a round.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/time/clock.h"
#include "core/optimizer/rows.h"
#include "server/sessions/changes.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {
namespace {

using StepReply = WithPayload<v1::StepResponse>;

v1::Encoding EncodingOf(const v1::StepRequest& request, const Envelope& envelope) {
  // A payload is empty if no gradient has any rows, but a round's reply need not be.
  const auto only_described = [](const v1::Tensor& tensor) {
    return tensor.values().empty() && tensor.data().empty() &&
           tensor.dtype() != v1::DTYPE_UNSPECIFIED;
  };
  if (envelope.streamed && std::ranges::all_of(request.gradients(), only_described))
    return v1::ENCODING_PAYLOAD;
  const auto has_data = [](const v1::Tensor& tensor) { return !tensor.data().empty(); };
  return std::ranges::any_of(request.gradients(), has_data) ? v1::ENCODING_DATA
                                                            : v1::ENCODING_VALUES;
}

absl::Status CheckStaleness(const Session& session, const v1::StepRequest& request) {
  const v1::SessionSettings& settings = session.settings;
  const bool limited = settings.has_max_staleness() || settings.has_workers();
  if (!request.has_based_on_step()) {
    if (!limited) return absl::OkStatus();
    return Error(reason::kInvalidRequest, "based_on_step is missing; session ", Quote(session.id),
                 " needs the step that the gradients came from");
  }
  if (request.based_on_step() > session.step) {
    return Error(reason::kInvalidRequest, "based_on_step is ", request.based_on_step(),
                 ", but session ", Quote(session.id), " is only at step ", session.step);
  }
  if (!limited || session.step - request.based_on_step() <= settings.max_staleness())
    return absl::OkStatus();
  return Error(reason::kStaleGradient, "the gradients are from step ", request.based_on_step(),
               ", but session ", Quote(session.id), " is at step ", session.step,
               " and takes a staleness of at most ", settings.max_staleness(),
               "; read the parameters again");
}

absl::Status CheckWorker(const Session& session, const v1::StepRequest& request) {
  if (!session.settings.has_workers()) {
    if (!request.has_weight()) return absl::OkStatus();
    return Error(reason::kInvalidRequest, "weight is for rounds, and session ", Quote(session.id),
                 " has no workers");
  }
  if (!(request.weight() >= 0) || std::isinf(request.weight())) {
    return Error(reason::kInvalidRequest, "the weight of worker ", Quote(request.worker()), " is ",
                 Digits(request.weight()), "; it must be a finite number, at least 0");
  }
  return CheckId("worker", request.worker());
}

// The memory for summing a sparse step's rows.
size_t SparseScratch(const v1::StepRequest& request, const Payload& payload) {
  size_t rows = 0;
  for (const v1::Tensor& gradient : request.gradients()) rows += gradient.rows().indices().size();
  return rows == 0 ? 0 : 2 * payload.bytes.size() + 48 * rows;
}

void DescribePlan(const StepPlan& plan, const StepOptions& options, v1::StepResponse& response) {
  response.set_gradient_norm(plan.gradient_norm());
  response.set_lr(plan.group_steps()[0].lr);
  if (plan.group_steps().size() > 1) {
    for (const auto& group : plan.group_steps()) response.add_group_lrs(group.lr);
  }
  if (options.reply == Reply::kNone) return;
  TensorMessages& tensors = options.reply == Reply::kUpdates ? *response.mutable_updates()
                                                             : *response.mutable_parameters();
  for (size_t i = 0; i < plan.updates().size(); ++i) tensors.Add();
  for (const TensorUpdate& update : plan.updates()) {
    const Parameter& parameter = *update.match().parameter;
    Describe(parameter.name, options.reply_dtype.value_or(parameter.dtype),
             ShapeOfRows(parameter, update.rows()), update.rows(),
             tensors[static_cast<int>(update.match().position)]);
  }
}

// Whether each tensor of the reply would lie exactly on its gradient.
bool FitsOverGradients(const ReplyTensors& tensors, const Payload& payload,
                       const std::vector<TensorView>& gradients) {
  return !payload.bytes.empty() && tensors.bytes() == payload.bytes.size() &&
         std::ranges::equal(tensors.Place(payload), gradients, {}, {},
                            [](const TensorView& gradient) { return gradient.bytes.data(); });
}

// Whether it is a repeat or a refusal, which another server's commit could have made wrong.
bool RestsOnTheCopy(const absl::StatusOr<StepReply>& reply) {
  if (reply.ok()) return reply->message.repeated();
  return !absl::IsUnavailable(reply.status()) &&
         !HasReason(reply.status(), reason::kOutcomeUnknown);
}

}  // namespace

Answer<v1::StepResponse> Sessions::Attempt(const v1::StepRequest& request, Envelope envelope) {
  STEPWELL_CO_RETURN_IF_ERROR(CheckId("session_id", request.session_id()));
  const Turn turn = co_await cache_.Take(request.session_id());
  // A step's own commit checks a loaded session against the store. Other answers need a check
  // after.
  const bool loaded = turn->session && !turn->journal.stale();
  if (!loaded) STEPWELL_CO_RETURN_IF_ERROR(co_await cache_.Require(turn, request.incarnation()));
  absl::StatusOr<StepReply> reply = co_await AnswerStep(turn, request, std::move(envelope));
  if (loaded && RestsOnTheCopy(reply)) STEPWELL_CO_RETURN_IF_ERROR(co_await cache_.Confirm(turn));
  co_return std::move(reply);
}

Answer<v1::StepResponse> Sessions::AnswerStep(const Turn& turn, const v1::StepRequest& request,
                                              Envelope envelope) {
  STEPWELL_CO_RETURN_IF_ERROR(turn->session->CheckIncarnation(request.incarnation()));
  const v1::Encoding encoding = EncodingOf(request, envelope);
  STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated, turn->session->IsRepeat(request.write_id()));
  co_await executor_.EnterFor(envelope.payload.bytes.size());

  absl::StatusOr<StepReply> reply;
  if (repeated) {
    envelope.payload = Payload();
    reply = co_await RepeatStep(turn, request, encoding);
  } else {
    STEPWELL_CO_RETURN_IF_ERROR(CheckWorker(turn.session(), request));
    STEPWELL_CO_RETURN_IF_ERROR(CheckStaleness(turn.session(), request));
    const WriteIds alone;
    if (turn->session->settings.has_workers()) {
      reply = co_await Contribute(turn, request, std::move(envelope), encoding);
    } else {
      reply = co_await ApplyStep(turn, request, std::move(envelope.payload), alone,
                                 std::span(&encoding, 1));
    }
  }
  if (!reply.ok()) co_return reply.status();
  if (request.has_based_on_step() && !reply->message.repeated()) {
    reply->message.set_staleness(reply->message.step() - 1 - request.based_on_step());
  }
  if (encoding != v1::ENCODING_PAYLOAD) {
    reply->payload = ReplyTensors(reply->message).Encode(std::move(reply->payload), encoding);
  }
  co_return std::move(reply);
}

Answer<v1::StepResponse> Sessions::ApplyStep(const Turn& turn, const v1::StepRequest& request,
                                             Payload payload, const WriteIds& contributors,
                                             std::span<const v1::Encoding> encodings) {
  STEPWELL_CO_ASSIGN_OR_RETURN(
      const Reservation scratch,
      co_await budget_.Reserve(SparseScratch(request, payload), "summing rows"));
  STEPWELL_CO_ASSIGN_OR_RETURN(PlannedChange change, Plan(turn.session(), request, payload.bytes));
  change.contributors = contributors;
  StepReply reply;
  DescribePlan(*change.step, *OptionsOf(request), reply.message);
  const ReplyTensors tensors(reply.message);
  for (const v1::Encoding encoding : encodings)
    STEPWELL_CO_RETURN_IF_ERROR(tensors.CheckSize(encoding));
  // The kernel reads each gradient element once, so it can leave the reply in its place.
  reply.payload = payload;
  if (!FitsOverGradients(tensors, payload, change.tensors)) {
    STEPWELL_CO_ASSIGN_OR_RETURN(reply.payload,
                                 co_await budget_.Allocate(tensors.bytes(), "the reply"));
  }
  const std::vector<std::byte*> places = tensors.Place(reply.payload);
  STEPWELL_CO_RETURN_IF_ERROR(
      co_await Perform(turn, request, request.write_id(), payload, change, places));
  reply.message.set_step(turn->session->step);
  co_return reply;
}

Answer<v1::StepResponse> Sessions::RepeatStep(const Turn& turn, const v1::StepRequest& request,
                                              v1::Encoding encoding) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const StepOptions options, OptionsOf(request));
  StepReply reply;
  reply.message.set_step(turn->session->step);
  reply.message.set_repeated(true);
  if (options.reply != Reply::kParameters) co_return reply;

  std::vector<const Parameter*> parameters;
  for (const v1::Tensor& gradient : request.gradients()) {
    STEPWELL_CO_ASSIGN_OR_RETURN(const Parameter* parameter,
                                 turn->session->optimizer.Find(gradient.name()));
    const std::vector<int64_t> distinct = DistinctRows(FromProto(gradient.rows()));
    const auto rows = gradient.has_rows() ? std::optional<RowIndices>(distinct) : std::nullopt;
    if (rows) STEPWELL_CO_RETURN_IF_ERROR(CheckRows(*parameter, *rows));
    Describe(parameter->name, options.reply_dtype.value_or(parameter->dtype),
             ShapeOfRows(*parameter, rows), rows, *reply.message.add_parameters());
    parameters.push_back(parameter);
  }
  const ReplyTensors tensors(reply.message);
  STEPWELL_CO_RETURN_IF_ERROR(tensors.CheckSize(encoding));
  STEPWELL_CO_ASSIGN_OR_RETURN(reply.payload,
                               co_await budget_.Allocate(tensors.bytes(), "the reply"));
  const std::vector<std::byte*> places = tensors.Place(reply.payload);
  for (int i = 0; i < reply.message.parameters().size(); ++i) {
    const v1::Tensor& tensor = reply.message.parameters(i);
    const auto rows = tensor.has_rows() ? std::optional(FromProto(tensor.rows())) : std::nullopt;
    ReadRows(*parameters[i], parameters[i]->values, rows,
             options.reply_dtype.value_or(parameters[i]->dtype), places[i]);
  }
  co_return reply;
}

Answer<v1::StepResponse> Sessions::Contribute(const Turn& turn, const v1::StepRequest& request,
                                              Envelope envelope, v1::Encoding encoding) {
  STEPWELL_CO_ASSIGN_OR_RETURN(
      const Reservation scratch,
      co_await budget_.Reserve(SparseScratch(request, envelope.payload), "summing rows"));
  // Checked as a step of its own would be, so that a bad gradient fails only its own worker.
  STEPWELL_CO_ASSIGN_OR_RETURN(PlannedChange checked,
                               Plan(turn.session(), request, envelope.payload.bytes));
  checked.step.reset();
  const v1::SessionSettings settings = turn->session->settings;
  Contribution own{request,
                   checked.tensors,
                   encoding,
                   turn->session->incarnation,
                   envelope.cancelled,
                   absl::Now() + absl::Seconds(settings.round_timeout_seconds())};
  own.waiter.contribution = &own;
  STEPWELL_CO_RETURN_IF_ERROR(Round(turn.waiters(), own).Admit(own));

  const uint64_t token = turn->journal.token();
  for (bool arriving = true; !own.outcome; arriving = false) {
    if (arriving || absl::Now() >= own.deadline) {
      const Round round(turn.waiters(), own);
      own.deadline = round.deadline();
      if (round.workers() >= settings.workers() || absl::Now() >= own.deadline) {
        const absl::StatusOr<StepReply> outcome = co_await CloseRound(turn, round);
        for (Contribution* contribution : round.contributions()) {
          contribution->outcome = outcome;
          executor_.Ring(contribution->waiter.alarm);
        }
        break;
      }
    }
    const absl::Status waited = co_await cache_.Wait(turn, own.waiter, own.deadline, own.cancelled);
    if (own.outcome) break;
    STEPWELL_CO_RETURN_IF_ERROR(waited);
    // An earlier attempt may have been applied through another server.
    STEPWELL_CO_ASSIGN_OR_RETURN(const bool repeated, turn->session->IsRepeat(request.write_id()));
    if (repeated) co_return co_await RepeatStep(turn, request, encoding);
    STEPWELL_CO_RETURN_IF_ERROR(CheckStaleness(turn.session(), request));
    // A round is split if routing changes while it gathers. Workers on the server that claimed it
    // first are sent back to the proxy, which takes them to where the others are.
    if (store_.shared()) {
      STEPWELL_CO_RETURN_IF_ERROR(co_await turn->journal.ClaimRound(turn.session(), token));
    }
  }
  co_return *std::move(own.outcome);
}

Answer<v1::StepResponse> Sessions::CloseRound(const Turn& turn, const Round& round) {
  const v1::SessionSettings& settings = turn->session->settings;
  if (round.workers() < settings.quorum()) {
    co_return Error(reason::kRoundFailed, "only ", round.workers(), " of ", settings.workers(),
                    " workers sent within ", settings.round_timeout_seconds(),
                    " seconds, and the quorum is ", settings.quorum(), "; nothing was applied");
  }
  STEPWELL_CO_ASSIGN_OR_RETURN(const RoundStep step, round.Mean(turn->session->optimizer));
  STEPWELL_CO_ASSIGN_OR_RETURN(Payload mean, co_await budget_.Allocate(step.bytes(), "the round"));
  co_await executor_.EnterFor(step.bytes() * round.workers());
  step.WritePayload(mean.bytes.data());
  std::vector<v1::Encoding> encodings;
  for (const Contribution* contribution : round.contributions()) {
    if (std::ranges::count(encodings, contribution->encoding) == 0)
      encodings.push_back(contribution->encoding);
  }
  STEPWELL_CO_ASSIGN_OR_RETURN(
      StepReply reply,
      co_await ApplyStep(turn, step.request, std::move(mean), step.contributors, encodings));
  reply.message.set_contributors(round.workers());
  co_return reply;
}

}  // namespace stepwell::server
