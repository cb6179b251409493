#include <cstdlib>
#include <iostream>

#include "CLI/App.hpp"
#include "client/cli/command.h"
#include "client/cpp/credentials.h"
#include "client/cpp/stream.h"
#include "core/error/error.h"
#include "grpc/health/v1/health.pb.h"
#include "nlohmann/json.hpp"
#include "proto/wire/address.h"
#include "proto/wire/frames.h"
#include "proto/wire/transport.h"

namespace stepwell::cli {
namespace {

using grpc::health::v1::HealthCheckResponse;

// Where a server with this process's environment can be reached.
std::string AddressOfOwnServer() {
  const char* listen = std::getenv("STEPWELL_LISTEN");
  if (listen == nullptr) return kDefaultAddress;
  const std::optional<HostAndPort> split = SplitAddress(listen);
  const bool everywhere = split && (split->host == "0.0.0.0" || split->host == "::");
  return everywhere ? absl::StrCat("127.0.0.1:", split->port) : listen;
}

absl::StatusOr<bool> IsServing(const std::string& address, const ClientOptions& options,
                               absl::Time deadline) {
  const Connection connection(address, options);
  Stream stream(connection, "/grpc.health.v1.Health/Check", /*subject=*/"", deadline);
  stream.Write(FrameWriter(grpc::health::v1::HealthCheckRequest()).Next(), /*last=*/true);
  std::optional<grpc::ByteBuffer> frame = stream.Read();
  STEPWELL_RETURN_IF_ERROR(stream.Finish());
  HealthCheckResponse response;
  if (frame) STEPWELL_RETURN_IF_ERROR(FrameReader().Begin(*frame, response, false));
  return response.status() == HealthCheckResponse::SERVING;
}

absl::StatusOr<int> Health(const Invocation& invocation, double seconds) {
  const std::string address = invocation.server.empty() ? AddressOfOwnServer() : invocation.server;
  const absl::Time deadline = absl::Now() + absl::Seconds(seconds);
  ClientOptions options = invocation.client;
  options.token.clear();
  // A server's certificate seldom has the name that it is reached by in its own container. Nothing
  // secret is sent, so it can go unchecked there.
  const bool own = !UsesTls(options) && (invocation.server.empty() || IsLocal(address));
  absl::StatusOr<bool> serving = IsServing(address, options, deadline);
  if (own && absl::IsUnavailable(serving.status())) {
    const absl::StatusOr<bool> over_tls = IsServing(address, {.tls_unverified = true}, deadline);
    if (!HasReason(over_tls.status(), reason::kTlsFailed)) serving = over_tls;
  }
  if (!serving.ok()) {
    return Error(reason::kUnavailable, address, " is not serving: ", serving.status().message());
  }
  if (!*serving) return Error(reason::kUnavailable, address, " is not serving: it is not ready");
  if (invocation.json) {
    PrintJson({{"serving", true}});
  } else {
    std::cout << "serving\n";
  }
  return kExitSuccess;
}

}  // namespace

void AddHealthCommand(CLI::App& app, Invocation& invocation) {
  const auto seconds = std::make_shared<double>(3);
  AddCommand(app, invocation, "health", "Exit with 0 if the server is ready, and otherwise with 1",
             [seconds, &invocation] { return Health(invocation, *seconds); })
      .add_option("--timeout", *seconds, "The seconds to wait for an answer")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
}

}  // namespace stepwell::cli
