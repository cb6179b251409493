#include "client/cpp/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cpp/files.h"
#include "core/error/error.h"
#include "grpcpp/security/credentials.h"
#include "proto/wire/address.h"

namespace stepwell {
namespace {

absl::StatusOr<std::string> ReadPem(const std::filesystem::path& path) {
  if (path.empty()) return "";
  STEPWELL_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(path));
  std::string text(reinterpret_cast<const char*>(contents.data()), contents.size());
  if (absl::StrContains(text, "-----END ")) return text;
  return Error(reason::kInvalidOption, Quote(path.string()), " is not a PEM file");
}

absl::Status CheckToken(const std::string& address, const ClientOptions& options) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Error(reason::kInvalidOption, "the token has a space, or a character that is not ASCII");
  }
  const bool hidden = IsLocal(address) || (UsesTls(options) && !options.tls_unverified);
  if (options.token.empty() || hidden || options.insecure) return absl::OkStatus();
  return Error(reason::kInvalidOption, "refusing to send a token to ", Quote(address),
               " without verified TLS; turn TLS on, or allow it with the option \"insecure\"");
}

std::shared_ptr<grpc::ChannelCredentials> UnverifiedTls() {
  grpc::experimental::TlsChannelCredentialsOptions tls;
  tls.set_verify_server_certs(false);
  tls.set_certificate_verifier(std::make_shared<grpc::experimental::NoOpCertificateVerifier>());
  tls.set_check_call_host(false);
  return grpc::experimental::TlsCredentials(tls);
}

}  // namespace

bool UsesTls(const ClientOptions& options) {
  return options.tls || options.tls_unverified || !options.tls_ca.empty() ||
         !options.tls_client_cert.empty() || !options.tls_server_name.empty();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const std::string& address, const ClientOptions& options) {
  STEPWELL_RETURN_IF_ERROR(CheckToken(address, options));
  if (options.tls_client_cert.empty() != options.tls_client_key.empty()) {
    return Error(reason::kInvalidOption, "a client's certificate and its key go together");
  }
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  if (options.tls_unverified) return UnverifiedTls();
  grpc::SslCredentialsOptions tls;
  STEPWELL_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem(options.tls_ca));
  STEPWELL_ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadPem(options.tls_client_cert));
  STEPWELL_ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem(options.tls_client_key));
  return grpc::SslCredentials(tls);
}

}  // namespace stepwell
