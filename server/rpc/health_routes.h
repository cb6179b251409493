#pragma once

#include "server/async/executor.h"
#include "server/rpc/routes.h"

namespace stepwell::server {

// Adds the standard health service, for the services that `routes` already has.
//
// gRPC has one, but it starts threads that compete for the sockets and slow every other call.
void AddHealthRoutes(std::function<bool()> ready, Executor& executor, Routes& routes);

}  // namespace stepwell::server
