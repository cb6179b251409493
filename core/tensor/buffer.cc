#include "core/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <new>

namespace stepwell {
namespace {

constexpr std::align_val_t kCacheLine{64};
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
  return static_cast<std::byte*>(operator new(size, kCacheLine));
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
    operator delete(bytes, kCacheLine);
  }
}

}  // namespace stepwell
