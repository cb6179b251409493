#include "server/access/certificates.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/error/error.h"
#include "openssl/err.h"
#include "openssl/pem.h"
#include "openssl/ssl.h"

namespace stepwell::server {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

std::unique_ptr<BIO, decltype(&BIO_free)> ReaderOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without it, OpenSSL would ask the terminal for a pass phrase.
int NoPassPhrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*unused*/) { return -1; }

absl::Status RefusedByOpenSsl(absl::string_view what) {
  const char* why = ERR_reason_error_string(ERR_peek_last_error());
  return Error(reason::kInvalidFile, what, " (", why == nullptr ? "unreadable" : why, ")");
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(const std::string& text,
                                                          absl::string_view flag) {
  const auto reader = ReaderOf(text);
  std::vector<Certificate> read;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassPhrase, nullptr)) {
    read.emplace_back(next, X509_free);
  }
  if (!read.empty() && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE) return read;
  return RefusedByOpenSsl(absl::StrCat(flag, " does not hold whole PEM certificates"));
}

}  // namespace

absl::StatusOr<Certificates> Certificates::Check(std::string chain, std::string key,
                                                 std::string client_ca) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);

  STEPWELL_ASSIGN_OR_RETURN(const auto links, ReadCertificates(chain, "--tls-cert"));
  for (const Certificate& link : links) {
    const bool taken = link == links[0] ? SSL_CTX_use_certificate(context.get(), link.get()) == 1
                                        : SSL_CTX_add1_chain_cert(context.get(), link.get()) == 1;
    if (!taken) return RefusedByOpenSsl("--tls-cert cannot be used");
  }
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> secret(
      PEM_read_bio_PrivateKey(ReaderOf(key).get(), nullptr, NoPassPhrase, nullptr), EVP_PKEY_free);
  if (secret == nullptr) return RefusedByOpenSsl("--tls-key does not hold an unencrypted PEM key");
  if (X509_check_private_key(links[0].get(), secret.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), secret.get()) != 1) {
    return RefusedByOpenSsl("--tls-key is not the key of --tls-cert");
  }
  if (!client_ca.empty()) {
    STEPWELL_ASSIGN_OR_RETURN(const auto roots, ReadCertificates(client_ca, "--tls-client-ca"));
    for (const Certificate& root : roots) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), root.get());
    }
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    // OpenSSL fails a verified client that resumes a session, unless sessions are named.
    SSL_CTX_set_session_id_context(context.get(), reinterpret_cast<const unsigned char*>("s"), 1);
  }
  return Certificates{std::move(chain), std::move(key), std::move(client_ca), std::move(context)};
}

}  // namespace stepwell::server
