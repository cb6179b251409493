#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/certificates.h"
#include "server/access/guard_options.h"
#include "server/access/tokens.h"
#include "server/access/watched_files.h"
#include "server/async/ticker.h"

namespace stepwell::server {

// Decides who may call, from files that it reloads as they change. Thread-safe once started.
class Guard {
 public:
  // Is given a token file's quotas before its tokens become valid, and may refuse the file.
  using ApplyQuotas = std::function<absl::Status(const Quotas&)>;

  explicit Guard(GuardOptions options) : options_(std::move(options)) {}

  // Refuses an address that other machines could reach, unless the server is protected.
  absl::Status CheckExposure(const std::string& address) const;

  absl::Status Start(ApplyQuotas apply);

  // `authorization` is the header of that name. `certified`: TLS verified a client certificate.
  absl::StatusOr<std::shared_ptr<const Grant>> Admit(absl::string_view authorization,
                                                     bool certified) const;

  // Null without TLS.
  std::shared_ptr<const Certificates> certificates() const;

  bool wants_token() const { return !options_.token_file.empty(); }
  bool wants_certificate() const { return !options_.tls_client_ca.empty(); }

 private:
  absl::Status LoadTokens(const std::string& text);
  absl::Status LoadCertificates(const WatchedFiles::Texts& texts);

  const GuardOptions options_;
  const std::shared_ptr<const Grant> anybody_ = std::make_shared<Grant>();
  ApplyQuotas apply_;
  Tokens tokens_;
  bool tokens_ended_a_line_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<const Certificates> certificates_;
  std::vector<WatchedFiles> files_;
  std::optional<Ticker> watcher_;
};

}  // namespace stepwell::server
