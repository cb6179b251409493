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

  // In sessions_lifecycle.cc.
  Answer<v1::CreateSessionResponse> Handle(const v1::CreateSessionRequest& request,
                                           Envelope envelope);
  Answer<v1::CloneSessionResponse> Handle(const v1::CloneSessionRequest& request,
                                          Envelope envelope);
  Answer<v1::ImportSessionResponse> Handle(const v1::ImportSessionRequest& request,
                                           Envelope envelope);
  Answer<v1::DeleteSessionResponse> Handle(const v1::DeleteSessionRequest& request,
                                           Envelope envelope);

  // In sessions_reading.cc.
  Answer<v1::GetSessionResponse> Handle(const v1::GetSessionRequest& request, Envelope envelope);
  Answer<v1::ListSessionsResponse> Handle(const v1::ListSessionsRequest& request,
                                          Envelope envelope);
  Answer<v1::ReadSessionResponse> Handle(const v1::ReadSessionRequest& request, Envelope envelope);
  Answer<v1::ExportSessionResponse> Handle(const v1::ExportSessionRequest& request,
                                           Envelope envelope);
  // An empty incarnation matches any.
  Task<absl::StatusOr<SessionCopy>> Copy(const std::string& id, const std::string& incarnation);

  // In sessions_stepping.cc.
  Answer<v1::StepResponse> Handle(const v1::StepRequest& request, Envelope envelope);

  // In sessions_changing.cc.
  Answer<v1::SetParametersResponse> Handle(const v1::SetParametersRequest& request,
                                           Envelope envelope);
  Answer<v1::SetOptionsResponse> Handle(const v1::SetOptionsRequest& request, Envelope envelope);
  Answer<v1::ResetStateResponse> Handle(const v1::ResetStateRequest& request, Envelope envelope);
  // Durably replaces a session's optimizer with the copy's, which must have the same tensors, and
  // counts that as `steps` steps. Fails as STEP_MISMATCH if the session changed after Copy.
  // Returns the step that it has reached.
  Task<absl::StatusOr<uint64_t>> WriteBack(SessionCopy copy, uint64_t steps);

  // Ends the requests that wait for a round or a step, now and from now on, so that clients retry.
  void StopWaiting() { cache_.StopWaiting(); }
  // Saves every checkpoint session, and blocks until then.
  absl::Status SaveAll() { return upkeep_.SaveAll(); }

 private:
  using Turn = SessionCache::Turn;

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
