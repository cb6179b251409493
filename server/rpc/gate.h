#pragma once

#include "grpcpp/server_builder.h"
#include "server/access/guard.h"
#include "server/rpc/routes.h"

namespace stepwell::server {

class Namespaces;

// The only way to a namespace's handlers: a route for each, which admits the caller and then goes
// on in the caller's namespace.
Routes GuardedRoutes(const Guard& guard, Namespaces& namespaces);

// gRPC serves reflection itself. This cancels such a call unless the guard admits it.
void GuardReflection(const Guard& guard, grpc::ServerBuilder& builder);

}  // namespace stepwell::server
