#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace stepwell {

// Uninitialised bytes, aligned for SIMD. A large buffer lies on huge pages of its own, which go
// back to the system with it.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);

  static Buffer CopyOf(std::span<const std::byte> bytes);

  std::byte* data() const { return bytes_.get(); }
  size_t size() const { return bytes_ ? bytes_.get_deleter().size : 0; }
  std::span<std::byte> bytes() const { return {data(), size()}; }

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }

  // False for a default-constructed buffer, but not for one of size 0.
  explicit operator bool() const { return bytes_ != nullptr; }

 private:
  struct Free {
    size_t size;
    void operator()(std::byte* bytes) const;
  };
  std::unique_ptr<std::byte, Free> bytes_{nullptr, Free{0}};
};

}  // namespace stepwell
