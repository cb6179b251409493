#include "server/rpc/service.h"

#include <optional>
#include <utility>

#include "server/monitor/metrics_endpoint.h"
#include "server/monitor/store_probe.h"
#include "server/rpc/gate.h"
#include "server/rpc/health_routes.h"
#include "server/rpc/listener.h"
#include "server/rpc/namespaces.h"

namespace stepwell::server {

// Each part uses only those above it.
struct Service::Parts {
  Parts(std::unique_ptr<Store> store, ServiceOptions options)
      : options(std::move(options)), store(std::move(store)) {}

  bool Ready() const { return !activity.draining() && probe.answering(); }

  absl::Status ServeMetrics() {
    endpoint.emplace(guard, [this] {
      Levels levels{Ready()};
      for (Namespace* space : namespaces.All()) {
        levels.namespaces.push_back(space->Measure(levels.ready));
      }
      return metrics->Render(levels);
    });
    return endpoint->Listen(options.metrics_listen);
  }

  const ServiceOptions options;
  std::unique_ptr<Store> store;
  std::unique_ptr<Metrics> metrics{options.metrics_listen.empty() ? nullptr : new Metrics};
  Executor executor;
  Namespaces namespaces{*store, options.memory_limit, executor, metrics.get()};
  Guard guard{options.guard};
  StoreProbe probe{*store};
  Activity activity{options.stall_timeout};
  std::optional<MetricsEndpoint> endpoint;
  std::unique_ptr<Listener> listener;
};

absl::StatusOr<std::unique_ptr<Service>> Service::Start(std::unique_ptr<Store> store,
                                                        const ServiceOptions& options) {
  auto owner = std::make_unique<Parts>(std::move(store), options);
  Parts& parts = *owner;
  STEPWELL_RETURN_IF_ERROR(parts.guard.CheckExposure(options.listen));
  if (parts.metrics) STEPWELL_RETURN_IF_ERROR(parts.guard.CheckExposure(options.metrics_listen));
  STEPWELL_RETURN_IF_ERROR(parts.namespaces.OpenStored());
  STEPWELL_RETURN_IF_ERROR(
      parts.guard.Start([&](const Quotas& quotas) { return parts.namespaces.Apply(quotas); }));
  if (parts.metrics) STEPWELL_RETURN_IF_ERROR(parts.ServeMetrics());

  Routes routes = GuardedRoutes(parts.guard, parts.namespaces);
  AddHealthRoutes([&] { return parts.Ready(); }, parts.store->shared(), parts.executor, routes);
  STEPWELL_ASSIGN_OR_RETURN(
      parts.listener, Listener::Start(options.listen, std::move(routes), parts.guard,
                                      parts.activity, parts.metrics.get(), options.memory_limit));
  return std::unique_ptr<Service>(new Service(std::move(owner)));
}

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() { Stop().IgnoreError(); }

const std::string& Service::address() const { return parts_->listener->address(); }

absl::Status Service::Stop() {
  for (Namespace* space : parts_->namespaces.All()) space->StopWaiting();
  parts_->activity.Drain(parts_->options.drain_timeout);
  parts_->listener.reset();
  absl::Status saved;
  for (Namespace* space : parts_->namespaces.All()) saved.Update(space->SaveAll());
  return saved;
}

}  // namespace stepwell::server
