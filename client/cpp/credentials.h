#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"

namespace grpc {
class ChannelCredentials;
}

namespace stepwell {

bool UsesTls(const ClientOptions& options);

// Fails if a file is unusable, or if the token would be exposed.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const std::string& address, const ClientOptions& options);

}  // namespace stepwell
