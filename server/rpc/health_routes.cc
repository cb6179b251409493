#include "server/rpc/health_routes.h"

#include <memory>
#include <set>

#include "grpc/health/v1/health.pb.h"

namespace stepwell::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

struct Health {
  HealthCheckResponse::ServingStatus StatusOf(const std::string& service) const {
    if (service == "liveness") return HealthCheckResponse::SERVING;
    if (!service.empty() && !services.contains(service))
      return HealthCheckResponse::SERVICE_UNKNOWN;
    return ready() ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING;
  }

  Task<absl::Status> Check(Call& call) const {
    HealthCheckRequest request;
    STEPWELL_CO_RETURN_IF_ERROR((co_await call.Receive(request)).status());
    HealthCheckResponse response;
    response.set_status(StatusOf(request.service()));
    if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
      co_return absl::NotFoundError("there is no service " + Quote(request.service()));
    }
    call.SendLast(response);
    co_return absl::OkStatus();
  }

  Task<absl::Status> Watch(Call& call) const {
    HealthCheckRequest request;
    STEPWELL_CO_RETURN_IF_ERROR((co_await call.Receive(request)).status());
    call.EndRequest();
    HealthCheckResponse sent;
    while (!call.cancellation().stop_requested()) {
      if (const auto status = StatusOf(request.service()); status != sent.status()) {
        sent.set_status(status);
        STEPWELL_CO_RETURN_IF_ERROR(co_await call.Send(sent));
      }
      co_await executor.Enter(absl::Milliseconds(100));
    }
    co_return absl::CancelledError();
  }

  std::function<bool()> ready;
  Executor& executor;
  std::set<std::string> services;
};

}  // namespace

void AddHealthRoutes(std::function<bool()> ready, bool replica, Executor& executor,
                     Routes& routes) {
  const auto health = std::make_shared<Health>(Health{std::move(ready), executor});
  if (replica) health->services.emplace("replica");
  for (const Route& route : routes) health->services.emplace(route.method->service()->full_name());
  routes.push_back({MethodBeside<HealthCheckRequest>("Check"),
                    [health](Call& call) { return health->Check(call); }});
  routes.push_back({MethodBeside<HealthCheckRequest>("Watch"),
                    [health](Call& call) { return health->Watch(call); }});
}

}  // namespace stepwell::server
