#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/monitor/metrics.h"
#include "server/namespaces/ledger.h"
#include "server/store/store.h"

namespace stepwell::server {

// One namespace's part of a store, which looks like a whole one. Its names are stored behind a
// prefix that no caller sees. The default namespace has none, so tokens can be added to a server
// that has sessions.
class NamespaceStore final : public Store {
 public:
  // The namespaces that have sessions, but for the default one.
  static absl::StatusOr<std::vector<std::string>> NamespacesIn(Store& whole);

  // `metrics` may be null.
  NamespaceStore(Store& whole, const std::string& space, Executor& executor, Metrics* metrics);

  // From now on, a commit that creates or enlarges a session beyond it fails as QUOTA_EXCEEDED.
  void SetQuota(Usage quota);
  Task<absl::StatusOr<Usage>> Measure() { return ledger_.Measure(); }

  void Start(Commit commit, std::function<void(absl::Status)> done) override;
  absl::StatusOr<std::optional<Head>> Find(const std::string& name) override;
  absl::Status Load(const Head& head,
                    absl::FunctionRef<absl::Status(const StoredRecord&)> visit) override;
  absl::StatusOr<std::vector<Head>> List(const std::string& after, int limit) override;
  absl::StatusOr<std::vector<std::string>> Expired(absl::Time now, int limit) override;
  uint64_t epoch() const override { return whole_.epoch(); }
  bool shared() const override { return whole_.shared(); }

 private:
  using Done = std::function<void(absl::Status)>;

  Detached Grow(Usage added, Commit commit, Done done);
  void Forward(Commit commit, Done done);

  std::string Stored(std::string name) const;
  // Removes the prefix. False if the name is another namespace's.
  bool Unwrap(std::string& name) const;
  absl::Status WithoutPrefix(absl::Status status) const;

  Store& whole_;
  const std::string prefix_;
  Metrics* const metrics_;
  Ledger ledger_;
  std::mutex mutex_;
  std::optional<Usage> quota_;
};

}  // namespace stepwell::server
