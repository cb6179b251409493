#include "server/store/postgres/sealing.h"

#include <algorithm>

#include "server/store/seal.h"

namespace stepwell::server::postgres {

uint64_t ExpiryOf(const Head& head) {
  if (head.expires == absl::InfiniteFuture()) return 0;
  return std::max<int64_t>(absl::ToUnixMicros(head.expires), 1);
}

std::string SealHead(const Head& head) {
  return Sealed(Checksum(head.name, head.token), BytesOf(ExpiryOf(head)), head.summary);
}

std::optional<Head> UnsealHead(absl::string_view name, uint64_t token, absl::string_view row) {
  std::optional<absl::string_view> bytes = Unseal(row, Checksum(name, token));
  int64_t expiry = 0;
  if (!bytes || !Consume(*bytes, expiry)) return std::nullopt;
  return Head{std::string(name), token, std::string(*bytes),
              expiry == 0 ? absl::InfiniteFuture() : absl::FromUnixMicros(expiry)};
}

PartSealer::PartSealer(const Commit& commit)
    : cutter_(commit.kind == Commit::Kind::kRemove ? std::span<const Record>() : commit.records),
      link_(commit.kind == Commit::Kind::kAppend ? commit.old_token : 0),
      token_(commit.head.token) {}

std::string PartSealer::Next(size_t part_bytes) {
  const uint64_t size = std::min<uint64_t>(part_bytes, bytes_left());
  const uint64_t next_link = token_ + bytes_left() - size;
  std::string row(kSealBytes, '\0');
  row.reserve(kSealBytes + sizeof next_link + size);
  row.append(BytesOf(next_link).data(), sizeof next_link);
  cutter_.Cut(size, row);
  Seal(row, link_);
  link_ = next_link;
  return row;
}

std::optional<absl::string_view> UnsealPart(absl::string_view row, uint64_t& link) {
  std::optional<absl::string_view> bytes = Unseal(row, link);
  return bytes && Consume(*bytes, link) ? bytes : std::nullopt;
}

}  // namespace stepwell::server::postgres
