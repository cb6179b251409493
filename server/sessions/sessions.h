#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/async/executor.h"
#include "server/async/task.h"
#include "server/memory/budget.h"
#include "server/sessions/cache.h"
#include "server/sessions/envelope.h"
#include "server/sessions/reply_tensors.h"
#include "server/sessions/round.h"
#include "server/sessions/upkeep.h"
#include "server/store/store.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell::server {

template <class Response>
using Answer = Task<absl::StatusOr<WithPayload<Response>>>;

// A session's optimizer as it was at one moment, to work on elsewhere.
struct SessionCopy {
  Reservation memory;
  Session session;
};

// Everything that can be asked of sessions, apart from how the request arrived. Thread-safe:
// requests for one session take turns, and those for different ones run in parallel.
class Sessions {
 public:
  Sessions(Store& store, MemoryBudget& budget, Executor& executor);
  // No request may be in progress.
  ~Sessions();

  // Gives the Answer to any request for which there is an Attempt below.
  template <class Request>
  auto Handle(const Request& request, Envelope envelope) {
    using Reply = decltype(Attempt(request, envelope));
    if (store_.shared()) return OutlastConflicts<Reply>(request, std::move(envelope));
    return Attempt(request, std::move(envelope));
  }

  // An empty incarnation matches any.
  Task<absl::StatusOr<SessionCopy>> Copy(const std::string& id, const std::string& incarnation);

  // Durably replaces a session's optimizer with the copy's, which must have the same tensors, and
  // counts that as `steps` steps. Fails as STEP_MISMATCH if the session changed after Copy.
  // Returns the step that it has reached.
  Task<absl::StatusOr<uint64_t>> WriteBack(SessionCopy copy, uint64_t steps);

  // Loads a session, if there is one, and keeps it in memory for as long as `hold` is set.
  Task<absl::Status> Hold(const std::string& id, SessionCache::Hold& hold) {
    return cache_.Keep(id, hold);
  }

  // Ends the requests that wait for a round or a step, now and from now on, so that clients retry.
  void StopWaiting() { cache_.StopWaiting(); }
  // Saves every checkpoint session, and blocks until then.
  absl::Status SaveAll() { return upkeep_.SaveAll(); }

 private:
  using Turn = SessionCache::Turn;

  // In sessions_{lifecycle,reading,stepping,rounds,changing}.cc.
  Answer<v1::CreateSessionResponse> Attempt(const v1::CreateSessionRequest& request,
                                            Envelope envelope);
  Answer<v1::CloneSessionResponse> Attempt(const v1::CloneSessionRequest& request,
                                           Envelope envelope);
  Answer<v1::ImportSessionResponse> Attempt(const v1::ImportSessionRequest& request,
                                            Envelope envelope);
  Answer<v1::DeleteSessionResponse> Attempt(const v1::DeleteSessionRequest& request,
                                            Envelope envelope);
  Answer<v1::GetSessionResponse> Attempt(const v1::GetSessionRequest& request, Envelope envelope);
  Answer<v1::ListSessionsResponse> Attempt(const v1::ListSessionsRequest& request,
                                           Envelope envelope);
  Answer<v1::ReadSessionResponse> Attempt(const v1::ReadSessionRequest& request, Envelope envelope);
  Answer<v1::ExportSessionResponse> Attempt(const v1::ExportSessionRequest& request,
                                            Envelope envelope);
  Answer<v1::StepResponse> Attempt(const v1::StepRequest& request, Envelope envelope);
  Answer<v1::SetParametersResponse> Attempt(const v1::SetParametersRequest& request,
                                            Envelope envelope);
  Answer<v1::SetOptionsResponse> Attempt(const v1::SetOptionsRequest& request, Envelope envelope);
  Answer<v1::ResetStateResponse> Attempt(const v1::ResetStateRequest& request, Envelope envelope);

  // An attempt that ends in a conflict has changed nothing, not even its payload, and has dropped
  // the stale copy of its session.
  template <class Reply, class Request>
  Reply OutlastConflicts(const Request& request, Envelope envelope) {
    for (int attempt = 1;; ++attempt) {
      auto reply = co_await Attempt(request, envelope);
      if (!HasReason(reply.status(), reason::kStoreConflict) || attempt == kMostConflicts) {
        co_return std::move(reply);
      }
    }
  }

  // The turn on an id that a new session asks for. It holds the session that has the id, if any.
  Task<absl::StatusOr<Turn>> Claim(const std::string& id, const std::string& request_id);
  // Stores a whole session, and makes it the turn's.
  Task<absl::Status> Install(const Turn& turn, SessionCopy made);
  // Claims the id and installs the session, unless this request has already done so.
  Task<absl::StatusOr<v1::Session>> Establish(const std::string& id, const std::string& request_id,
                                              SessionCopy made);

  // Logs a planned change and applies it: the only way that a request changes a session.
  Task<absl::Status> Perform(const Turn& turn, const google::protobuf::Message& request,
                             const v1::WriteId& write_id, const Payload& payload,
                             const PlannedChange& change, std::span<std::byte* const> replies);
  // Plans and performs a change, unless it is a repeat.
  template <class Response, class Request>
  Answer<Response> ChangeOnce(const Request& request, Payload payload);

  Answer<v1::StepResponse> AnswerStep(const Turn& turn, const v1::StepRequest& request,
                                      Envelope envelope);
  // These leave the reply's elements in its payload, and check that it fits each of the encodings.
  Answer<v1::StepResponse> ApplyStep(const Turn& turn, const v1::StepRequest& request,
                                     Payload payload, const WriteIds& contributors,
                                     std::span<const v1::Encoding> encodings);
  Answer<v1::StepResponse> RepeatStep(const Turn& turn, const v1::StepRequest& request,
                                      v1::Encoding encoding);
  Answer<v1::StepResponse> Contribute(const Turn& turn, const v1::StepRequest& request,
                                      Envelope envelope, v1::Encoding encoding);
  Answer<v1::StepResponse> CloseRound(const Turn& turn, const Round& round);

  Store& store_;
  MemoryBudget& budget_;
  Executor& executor_;
  SessionCache cache_;
  Upkeep upkeep_;
};

}  // namespace stepwell::server
