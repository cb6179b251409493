#include "server/rpc/service.h"

#include <utility>

#include "server/rpc/health_routes.h"
#include "server/rpc/listener.h"
#include "server/rpc/run_routes.h"
#include "server/rpc/session_routes.h"
#include "server/runs/runs.h"
#include "server/sessions/sessions.h"

namespace stepwell::server {

// Each part uses only those above it.
struct Service::Parts {
  Parts(std::unique_ptr<Store> store, ServiceOptions options)
      : options(std::move(options)), store(std::move(store)) {}

  const ServiceOptions options;
  std::unique_ptr<Store> store;
  Executor executor;
  MemoryBudget budget{options.memory_limit, executor};
  Sessions sessions{*store, budget, executor};
  Runs runs{sessions, budget, executor};
  Activity activity{options.stall_timeout};
  std::unique_ptr<Listener> listener;
};

absl::StatusOr<std::unique_ptr<Service>> Service::Start(std::unique_ptr<Store> store,
                                                        const ServiceOptions& options) {
  auto parts = std::make_unique<Parts>(std::move(store), options);
  Routes routes;
  AddSessionRoutes(parts->sessions, routes);
  AddRunRoutes(parts->runs, routes);
  AddHealthRoutes(parts->activity, parts->executor, routes);
  STEPWELL_ASSIGN_OR_RETURN(parts->listener, Listener::Start(options.listen, std::move(routes),
                                                             parts->budget, parts->activity));
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() { Stop().IgnoreError(); }

const std::string& Service::address() const { return parts_->listener->address(); }

absl::Status Service::Stop() {
  parts_->sessions.StopWaiting();
  parts_->activity.Drain(parts_->options.drain_timeout);
  parts_->listener.reset();
  return parts_->sessions.SaveAll();
}

}  // namespace stepwell::server
