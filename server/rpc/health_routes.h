#pragma once

#include "server/async/executor.h"
#include "server/rpc/routes.h"

namespace stepwell::server {

// Adds the standard health service, for the services that `routes` already has. A replica also
// knows the service "replica", which tells a client to keep each stream to one session.
//
// gRPC has one, but it starts threads that compete for the sockets and slow every other call.
void AddHealthRoutes(std::function<bool()> ready, bool replica, Executor& executor, Routes& routes);

}  // namespace stepwell::server
