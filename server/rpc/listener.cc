#include "server/rpc/listener.h"

#include <deque>
#include <limits>
#include <map>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/wire/address.h"
#include "proto/wire/transport.h"
#include "server/rpc/credentials.h"
#include "server/rpc/gate.h"

namespace stepwell::server {
namespace {

// Threads that take turns at the sockets wake one another, which adds a quarter to a small step. So
// they join in only as calls do.
constexpr int kCallsPerPoller = 4;

// A service whose every method is a stream of raw messages, registered as generated code does.
class RawService : public grpc::Service {
 public:
  // Returns the method's index.
  int Add(const google::protobuf::MethodDescriptor& method) {
    paths_.push_back(absl::StrCat("/", method.service()->full_name(), "/", method.name()));
    AddMethod(new grpc::internal::RpcServiceMethod(
        paths_.back().c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    const int index = static_cast<int>(paths_.size()) - 1;
    MarkMethodRaw(index);
    return index;
  }

  using Service::RequestAsyncBidiStreaming;

 private:
  std::deque<std::string> paths_;
};

void Configure(grpc::ServerBuilder& builder, size_t memory_limit) {
  constexpr size_t kIdleBytes = size_t{24} << 20;
  // Near this, gRPC stops reading ahead; past it, it resets streams, which clients send again.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(MemoryBudget::Uncounted(memory_limit) - kIdleBytes));
  // Otherwise a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

class GrpcListener : public Listener {
 public:
  GrpcListener(Routes routes, Activity& activity, Metrics* metrics)
      : routes_(std::move(routes)), activity_(activity), metrics_(metrics) {}

  ~GrpcListener() override {
    if (server_ != nullptr) {
      server_->Shutdown(std::chrono::system_clock::now());
      while (coroutines_ > 0) absl::SleepFor(absl::Milliseconds(1));
    }
    queue_->Shutdown();
    open_calls_ = std::numeric_limits<int>::max();
    open_calls_.notify_all();
    Poll(0);
  }

  absl::Status Listen(const std::string& address, const Guard& guard, size_t memory_limit) {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Configure(builder, memory_limit);
    GuardReflection(guard, builder);
    credentials_ = CredentialsOf(guard);
    int port = 0;
    builder.AddListeningPort(address, credentials_, &port);
    std::vector<int> indices;
    for (const Route& route : routes_) {
      indices.push_back(services_[route.method->service()].Add(*route.method));
    }
    for (auto& [descriptor, service] : services_) builder.RegisterService(&service);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return Error(reason::kUnavailable, "cannot listen on ", Quote(address),
                   ": it is in use, or is not an address of this machine");
    }
    address_ = IsUnixSocket(address)
                   ? address
                   : absl::StrCat(address.substr(0, address.rfind(':')), ":", port);

    for (size_t i = 0; i < routes_.size(); ++i) Serve(routes_[i], indices[i]);
    for (unsigned i = 0; i < std::thread::hardware_concurrency(); ++i) {
      pollers_.emplace_back([this, i] { Poll(static_cast<int>(i) * kCallsPerPoller); });
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  // Takes completions from the queue whenever at least `least_calls` are open, until shutdown.
  void Poll(int least_calls) {
    void* tag = nullptr;
    bool ok = false;
    while (true) {
      for (int calls = 0; (calls = open_calls_) < least_calls;) open_calls_.wait(calls);
      if (!queue_->Next(&tag, &ok)) return;
      static_cast<Completion*>(tag)->Complete(ok);
    }
  }

  // Waits for the route's next call, and serves it.
  Detached Serve(const Route& route, int index) {
    ++coroutines_;
    {
      Call call(activity_, metrics_);
      Completion arrived;
      services_.at(route.method->service())
          .RequestAsyncBidiStreaming(index, &call.context(), &call.stream(), queue_.get(),
                                     queue_.get(), &arrived);
      if (co_await arrived) {
        Serve(route, index);
        if (++open_calls_ % kCallsPerPoller == 0) open_calls_.notify_all();
        const absl::Status status = co_await route.handler(call);
        (co_await call.Finish(status)).IgnoreError();
        --open_calls_;
      }
    }
    --coroutines_;
  }

  const Routes routes_;
  Activity& activity_;
  Metrics* const metrics_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::map<const google::protobuf::ServiceDescriptor*, RawService> services_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  std::atomic<int> coroutines_ = 0;
  std::atomic<int> open_calls_ = 0;
  std::vector<std::jthread> pollers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::string& address, Routes routes,
                                                          const Guard& guard, Activity& activity,
                                                          Metrics* metrics, size_t memory_limit) {
  auto listener = std::make_unique<GrpcListener>(std::move(routes), activity, metrics);
  STEPWELL_RETURN_IF_ERROR(listener->Listen(address, guard, memory_limit));
  return listener;
}

}  // namespace stepwell::server
