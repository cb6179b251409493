#include "server/rpc/gate.h"

#include <utility>

#include "absl/strings/match.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/support/server_interceptor.h"
#include "server/rpc/namespaces.h"

namespace stepwell::server {
namespace {

namespace hooks = grpc::experimental;

absl::StatusOr<std::shared_ptr<const Grant>> AdmitCaller(const Guard& guard,
                                                         const grpc::ServerContextBase& call) {
  absl::string_view authorization;
  if (guard.wants_token()) {
    const auto& headers = call.client_metadata();
    if (const auto header = headers.find("authorization"); header != headers.end()) {
      authorization = {header->second.data(), header->second.size()};
    }
  }
  const bool certified =
      guard.wants_certificate() &&
      !call.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty();
  STEPWELL_ASSIGN_OR_RETURN(auto grant, guard.Admit(authorization, certified));
  if (grant->rights.access != Access::kMetrics) return grant;
  return Error(reason::kPermissionDenied, "this token is only for reading metrics");
}

Task<absl::Status> ServeGuarded(const Guard& guard, Namespaces& namespaces, size_t route,
                                Call& call) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const auto grant, AdmitCaller(guard, call.context()));
  Namespace& space = namespaces.Open(grant->rights.space);
  call.Admit(grant, space.budget());
  const absl::Status status = co_await space.Serve(route, call);
  if (!absl::IsCancelled(status) || !grant->withdrawal.stop_requested()) co_return status;
  STEPWELL_CO_RETURN_IF_ERROR(AdmitCaller(guard, call.context()).status());
  co_return Error(reason::kUnavailable, "the token's rights have changed; call again");
}

struct ReflectionCheck : hooks::Interceptor {
  ReflectionCheck(const Guard& guard, grpc::ServerContextBase& call) : guard(guard), call(call) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    using enum hooks::InterceptionHookPoints;
    const bool receives = batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA) ||
                          batch->QueryInterceptionHookPoint(POST_RECV_MESSAGE);
    if (receives && !AdmitCaller(guard, call).ok()) call.TryCancel();
    batch->Proceed();
  }

  const Guard& guard;
  grpc::ServerContextBase& call;
};

struct ReflectionChecks : hooks::ServerInterceptorFactoryInterface {
  explicit ReflectionChecks(const Guard& guard) : guard(guard) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    if (!absl::StartsWith(absl::NullSafeStringView(call->method()), "/grpc.reflection.")) {
      return nullptr;
    }
    return new ReflectionCheck(guard, *call->server_context());
  }

  const Guard& guard;
};

}  // namespace

Routes GuardedRoutes(const Guard& guard, Namespaces& namespaces) {
  Routes routes = namespaces.Open(kDefaultNamespace).routes();
  for (size_t i = 0; i < routes.size(); ++i) {
    routes[i].handler = [&, i](Call& call) { return ServeGuarded(guard, namespaces, i, call); };
  }
  return routes;
}

void GuardReflection(const Guard& guard, grpc::ServerBuilder& builder) {
  if (!guard.wants_token() && !guard.wants_certificate()) return;
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<ReflectionChecks>(guard));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

}  // namespace stepwell::server
