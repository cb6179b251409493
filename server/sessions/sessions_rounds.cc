// A step that waits for the other workers of its round.

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "server/sessions/changes.h"
#include "server/sessions/sessions.h"
#include "server/sessions/step_checks.h"

namespace stepwell::server {

Answer<v1::StepResponse> Sessions::Contribute(const Turn& turn, const v1::StepRequest& request,
                                              Envelope envelope, v1::Encoding encoding) {
  STEPWELL_CO_ASSIGN_OR_RETURN(
      const Reservation scratch,
      co_await budget_.Reserve(SparseScratch(request, envelope.payload.bytes.size()),
                               "summing rows"));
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
