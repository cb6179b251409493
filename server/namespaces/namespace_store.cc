#include "server/namespaces/namespace_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "server/access/token_file.h"

namespace stepwell::server {
namespace {

// A prefix is a namespace between two of these. No id has one, and every id sorts after it.
constexpr char kMark[] = "\x1f";
constexpr char kAfterEveryPrefix[] = "\x1f\x7f";

}  // namespace

absl::StatusOr<std::vector<std::string>> NamespaceStore::NamespacesIn(Store& whole) {
  std::vector<std::string> spaces;
  while (true) {
    const std::string after = spaces.empty() ? "" : kMark + spaces.back() + " ";
    STEPWELL_ASSIGN_OR_RETURN(const std::vector<Head> next, whole.List(after, 1));
    if (next.empty() || !next[0].name.starts_with(kMark)) return spaces;
    spaces.push_back(next[0].name.substr(1, next[0].name.find(kMark, 1) - 1));
  }
}

NamespaceStore::NamespaceStore(Store& whole, const std::string& space, Executor& executor,
                               Metrics* metrics)
    : whole_(whole),
      prefix_(space == kDefaultNamespace ? "" : kMark + space + kMark),
      metrics_(metrics),
      ledger_(*this, executor) {}

void NamespaceStore::SetQuota(Usage quota) {
  const std::lock_guard lock(mutex_);
  quota_ = quota;
}

void NamespaceStore::Start(Commit commit, Done done) {
  const Usage added = commit.creates() ? UsageOf(commit.head) : Usage{.bytes = commit.added_bytes};
  if (added.sessions > 0 || added.bytes > 0) {
    Grow(added, std::move(commit), std::move(done));
  } else {
    Forward(std::move(commit), std::move(done));
  }
}

absl::StatusOr<std::optional<Head>> NamespaceStore::Find(const std::string& name) {
  absl::StatusOr<std::optional<Head>> head = whole_.Find(Stored(name));
  if (!head.ok()) return WithoutPrefix(head.status());
  if (*head) (*head)->name = name;
  return head;
}

absl::Status NamespaceStore::Load(const Head& head,
                                  absl::FunctionRef<absl::Status(const StoredRecord&)> visit) {
  Head stored = head;
  stored.name = Stored(head.name);
  return WithoutPrefix(whole_.Load(stored, visit));
}

absl::StatusOr<std::vector<Head>> NamespaceStore::List(const std::string& after, int limit) {
  absl::StatusOr<std::vector<Head>> heads = whole_.List(
      prefix_.empty() ? std::max<std::string>(after, kAfterEveryPrefix) : prefix_ + after, limit);
  if (!heads.ok()) return WithoutPrefix(heads.status());
  size_t own = 0;
  while (own < heads->size() && Unwrap((*heads)[own].name)) ++own;
  heads->resize(own);
  return heads;
}

absl::StatusOr<std::vector<std::string>> NamespaceStore::Expired(absl::Time now, int limit) {
  STEPWELL_ASSIGN_OR_RETURN(std::vector<std::string> names, whole_.Expired(now, limit));
  std::vector<std::string> own;
  for (std::string& name : names) {
    if (Unwrap(name)) own.push_back(std::move(name));
  }
  return own;
}

Detached NamespaceStore::Grow(Usage added, Commit commit, Done done) {
  std::unique_lock lock(mutex_);
  const std::optional<Usage> quota = quota_;
  lock.unlock();
  if (quota) {
    const absl::Status admitted = co_await ledger_.Admit(added, *quota);
    if (!admitted.ok()) {
      done(admitted);
      co_return;
    }
    done = [this, added, inner = std::move(done)](absl::Status status) {
      ledger_.Settle(added);
      inner(std::move(status));
    };
  }
  Forward(std::move(commit), std::move(done));
}

void NamespaceStore::Forward(Commit commit, Done done) {
  commit.head.name = Stored(std::move(commit.head.name));
  if (metrics_ != nullptr || !prefix_.empty()) {
    done = [this, began = Metrics::Clock::now(), inner = std::move(done)](absl::Status status) {
      if (metrics_ != nullptr && status.ok()) metrics_->CountCommit(began);
      inner(WithoutPrefix(std::move(status)));
    };
  }
  whole_.Start(std::move(commit), std::move(done));
}

std::string NamespaceStore::Stored(std::string name) const {
  // Ids are checked before they get here. Even so, none may pass for another namespace's.
  const bool poses = prefix_.empty() && name.starts_with(kMark);
  name.insert(0, poses ? kMark : prefix_);
  return name;
}

bool NamespaceStore::Unwrap(std::string& name) const {
  if (prefix_.empty() ? name.starts_with(kMark) : !name.starts_with(prefix_)) return false;
  name.erase(0, prefix_.size());
  return true;
}

absl::Status NamespaceStore::WithoutPrefix(absl::Status status) const {
  if (status.ok() || prefix_.empty()) return status;
  const std::string quoted = absl::Utf8SafeCEscape(prefix_);
  absl::Status plain(status.code(),
                     absl::StrReplaceAll(status.message(), {{prefix_, ""}, {quoted, ""}}));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { plain.SetPayload(key, value); });
  return plain;
}

}  // namespace stepwell::server
