#pragma once

#include <filesystem>

namespace stepwell::server {

// As the server's flags of these names. An empty path is a flag that was not given.
struct GuardOptions {
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;
  std::filesystem::path tls_client_ca;
  std::filesystem::path token_file;
  bool insecure = false;
};

}  // namespace stepwell::server
