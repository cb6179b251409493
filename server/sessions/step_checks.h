#pragma once

// What is asked of a step before its gradients are looked at.

#include <cstddef>

#include "absl/status/status.h"
#include "server/sessions/session.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell::server {

absl::Status CheckStaleness(const Session& session, const v1::StepRequest& request);

// Its name and weight, which only a session with rounds takes.
absl::Status CheckWorker(const Session& session, const v1::StepRequest& request);

// The memory that summing its sparse rows needs.
size_t SparseScratch(const v1::StepRequest& request, size_t payload_bytes);

}  // namespace stepwell::server
