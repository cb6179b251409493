#pragma once

#include <cstdlib>

#include "grpcpp/version_info.h"

namespace stepwell {

// Current gRPC reads sockets on threads of its own, and the hand-over more than doubles the time of
// a small step. This has the thread that waits for a message read it, as gRPC 1.51 does. It affects
// the whole process, so it is for a program to call, before it starts a thread or uses gRPC.
inline void PollOnCallingThreads() {
  // Debian's would log that it does not know these names.
  if (GRPC_CPP_VERSION_MINOR <= 51) return;
  setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener", /*replace=*/0);
}

}  // namespace stepwell
