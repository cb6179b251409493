#include "core/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <new>

namespace stepwell {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// A multiple of the ordinary page size on every supported system.
constexpr size_t kPage = size_t{64} << 10;

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Only whole huge pages become huge, so the tail wastes nothing.
std::byte* MapAligned(size_t size) {
  size = RoundUp(size, kPage);
  void* mapped =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t lead = RoundUp(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + size, kHugePage - lead);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

std::byte* Allocate(size_t size) {
  if (size >= kHugePage) return MapAligned(size);
  // Aligned by hand, because glibc's aligned allocation cannot reuse a freed block of the same
  // size, and a cache of sessions then outgrows its memory limit. The byte before the start says
  // how far back the block begins.
  auto* block = static_cast<std::byte*>(operator new(size + kCacheLine));
  const size_t lead = kCacheLine - reinterpret_cast<uintptr_t>(block) % kCacheLine;
  block[lead - 1] = static_cast<std::byte>(lead);
  return block + lead;
}

}  // namespace

Buffer::Buffer(size_t size) : bytes_(Allocate(size), Free{size}) {}

Buffer Buffer::CopyOf(std::span<const std::byte> bytes) {
  Buffer copy(bytes.size());
  std::copy(bytes.begin(), bytes.end(), copy.data());
  return copy;
}

void Buffer::Free::operator()(std::byte* bytes) const {
  if (size >= kHugePage) {
    munmap(bytes, RoundUp(size, kPage));
  } else {
    operator delete(bytes - std::to_integer<size_t>(bytes[-1]));
  }
}

}  // namespace stepwell
