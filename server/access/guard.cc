#include "server/access/guard.h"

#include <netdb.h>

#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/error/error.h"
#include "proto/wire/address.h"
#include "spdlog/spdlog.h"

namespace stepwell::server {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

absl::StatusOr<bool> ResolvesOnlyToLoopback(const std::string& address) {
  if (IsUnixSocket(address)) return true;
  const auto cannot = [&](absl::string_view why) {
    return Error(reason::kInvalidOption, "cannot listen on ", Quote(address), ": ", why);
  };
  const std::optional<HostAndPort> split = SplitAddress(address);
  if (!split || split->host.empty()) return cannot("it is not HOST:PORT or unix:PATH");
  addrinfo* found = nullptr;
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  if (const int error = getaddrinfo(split->host.c_str(), nullptr, &hints, &found); error != 0) {
    return cannot(gai_strerror(error));
  }
  const absl::Cleanup release = [found] { freeaddrinfo(found); };
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    getnameinfo(each->ai_addr, each->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST);
    if (!IsLoopbackIp(ip.data())) return false;
  }
  return true;
}

}  // namespace

absl::Status Guard::CheckExposure(const std::string& address) const {
  STEPWELL_ASSIGN_OR_RETURN(const bool local, ResolvesOnlyToLoopback(address));
  const bool encrypts = !options_.tls_cert.empty();
  const bool authenticates = wants_token() || wants_certificate();
  if (local || (encrypts && authenticates)) return absl::OkStatus();
  const std::string lacks = absl::StrCat(
      encrypts ? "" : "TLS (--tls-cert and --tls-key)", encrypts || authenticates ? "" : " and ",
      authenticates ? "" : "authentication (--token-file or --tls-client-ca)");
  if (options_.insecure) {
    spdlog::warn("other machines can reach {} without {}", Quote(address), lacks);
    return absl::OkStatus();
  }
  return Error(reason::kInvalidOption, "refusing to listen on ", Quote(address),
               ", which other machines can reach, without ", lacks,
               "; on a network that you trust, pass --insecure");
}

absl::Status Guard::Start(ApplyQuotas apply) {
  apply_ = std::move(apply);
  if (!options_.tls_cert.empty()) {
    files_.emplace_back(std::vector{options_.tls_cert, options_.tls_key, options_.tls_client_ca},
                        [this](const auto& texts) { return LoadCertificates(texts); });
  } else if (!options_.tls_key.empty() || wants_certificate()) {
    return Error(reason::kInvalidOption, "--tls-key and --tls-client-ca need --tls-cert");
  }
  if (wants_token()) {
    files_.emplace_back(std::vector{options_.token_file},
                        [this](const auto& texts) { return LoadTokens(texts[0]); });
  }
  for (WatchedFiles& files : files_) STEPWELL_RETURN_IF_ERROR(files.LoadFirst());
  if (files_.empty()) return absl::OkStatus();
  watcher_.emplace(kPollInterval, [this] {
    for (WatchedFiles& files : files_) files.Poll();
  });
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Grant>> Guard::Admit(absl::string_view authorization,
                                                          bool certified) const {
  if (wants_certificate() && !certified) {
    return Error(reason::kUnauthenticated, "this server needs a client certificate");
  }
  if (!wants_token()) return anybody_;
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return Error(reason::kUnauthenticated,
                 "this server needs a token, in the header \"authorization: Bearer TOKEN\"");
  }
  auto grant = tokens_.Find(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  if (grant == nullptr) return Error(reason::kUnauthenticated, "the token is unknown or revoked");
  return grant;
}

std::shared_ptr<const Certificates> Guard::certificates() const {
  const std::lock_guard lock(mutex_);
  return certificates_;
}

absl::Status Guard::LoadTokens(const std::string& text) {
  // A line that is cut short can grant more than the whole one. But some tools write a secret with
  // no line break, and then they always do.
  const bool ends_a_line = text.ends_with('\n');
  if (tokens_ended_a_line_ && !ends_a_line) {
    return Error(reason::kInvalidFile, "it ends without a line break, so it may be half written");
  }
  STEPWELL_ASSIGN_OR_RETURN(const TokenFile file, ParseTokenFile(text));
  STEPWELL_RETURN_IF_ERROR(apply_(file.quotas));
  tokens_.Replace(file.tokens);
  tokens_ended_a_line_ = ends_a_line;
  return absl::OkStatus();
}

absl::Status Guard::LoadCertificates(const WatchedFiles::Texts& texts) {
  if (wants_certificate() && texts[2].empty()) {
    return Error(reason::kInvalidFile, "--tls-client-ca is empty");
  }
  STEPWELL_ASSIGN_OR_RETURN(Certificates loaded, Certificates::Check(texts[0], texts[1], texts[2]));
  const std::lock_guard lock(mutex_);
  certificates_ = std::make_shared<const Certificates>(std::move(loaded));
  return absl::OkStatus();
}

}  // namespace stepwell::server
