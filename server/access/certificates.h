#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "openssl/types.h"

namespace stepwell::server {

// A server's TLS files, as PEM text that is known to be whole and to fit together.
struct Certificates {
  // An empty `client_ca` asks clients for no certificate.
  static absl::StatusOr<Certificates> Check(std::string chain, std::string key,
                                            std::string client_ca);

  std::string chain;
  std::string key;
  std::string client_ca;
  // Serves them. It verifies a client's certificate, but admits a client without one.
  std::shared_ptr<SSL_CTX> context;
};

}  // namespace stepwell::server
