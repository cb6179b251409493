#include "client/cpp/connection.h"

#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/cpp/credentials.h"
#include "core/error/error.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"
#include "proto/wire/address.h"
#include "proto/wire/transport.h"

namespace stepwell {

Connection::Connection(std::string address, ClientOptions options)
    : address_(std::move(address)), options_(std::move(options)) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // By default, gRPC would come to wait two minutes between attempts to reconnect.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Exchange retries, and knows when that is safe.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC would send even these through $http_proxy, token and all.
  if (IsLocal(address_)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options_.tls_server_name.empty()) {
    arguments.SetSslTargetNameOverride(options_.tls_server_name);
  }
  const auto credentials = CredentialsFor(address_, options_);
  problem_ = credentials.status();
  // Without credentials, gRPC makes a channel that fails every call.
  channel_ = grpc::CreateCustomChannel(address_, credentials.value_or(nullptr), arguments);
}

void Connection::Prepare(grpc::ClientContext& call) const {
  if (!problem_.ok() || options_.token.empty()) return;
  call.AddMetadata("authorization", "Bearer " + options_.token);
}

absl::Status Connection::Explain(const absl::Status& status) const {
  STEPWELL_RETURN_IF_ERROR(problem_);
  if (!absl::IsUnavailable(status)) return status;
  // Only its words tell a refused handshake, which is not worth retrying, from a lost server.
  const std::string words = absl::AsciiStrToLower(status.message());
  for (const char* sign : {"ssl handshake failed", "tls handshake failed", "peer certificate",
                           "hostname verification", " alert ", "_alert_"}) {
    if (!absl::StrContains(words, sign)) continue;
    return Error(reason::kTlsFailed, "TLS with ", address_,
                 " failed; check that the server uses TLS, that its certificate has this name, and "
                 "that each end trusts the other's (",
                 status.message(), ")");
  }
  if (answered_ || !absl::StrContains(words, "socket closed")) return status;
  return absl::UnavailableError(absl::StrCat(
      UsesTls(options_) ? "it hung up; does it use TLS, and accept this client's certificate? "
                        : "it hung up; does it need TLS? ",
      status.message()));
}

std::string RandomName() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

}  // namespace stepwell
