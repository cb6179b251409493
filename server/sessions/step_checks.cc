#include "server/sessions/step_checks.h"

#include <cmath>

#include "core/error/error.h"

namespace stepwell::server {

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

size_t SparseScratch(const v1::StepRequest& request, size_t payload_bytes) {
  size_t rows = 0;
  for (const v1::Tensor& gradient : request.gradients()) rows += gradient.rows().indices().size();
  return rows == 0 ? 0 : 2 * payload_bytes + 48 * rows;
}

}  // namespace stepwell::server
