#pragma once

#include "server/rpc/routes.h"

namespace stepwell::server {

class Sessions;

void AddSessionRoutes(Sessions& sessions, Routes& routes);

}  // namespace stepwell::server
