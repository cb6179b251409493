#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/strings/string_view.h"

namespace stepwell {

static_assert(std::endian::native == std::endian::little, "Tensors travel as they lie in memory.");

// Parameters are float32 or float64. Gradients and replies may also be one of the narrow types.
enum class DType : uint8_t { kFloat32, kFloat64, kFloat16, kBFloat16 };

template <class T>
concept Real = std::is_same_v<T, float> || std::is_same_v<T, double>;

template <Real T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;

struct DTypeFacts {
  absl::string_view name;
  size_t size;
  double smallest_normal;
  double largest;
};

inline constexpr DTypeFacts kDTypeFacts[] = {
    {"float32", 4, std::numeric_limits<float>::min(), std::numeric_limits<float>::max()},
    {"float64", 8, std::numeric_limits<double>::min(), std::numeric_limits<double>::max()},
    {"float16", 2, 0x1p-14, 65504},
    {"bfloat16", 2, 0x1p-126, 0x1.fep127},
};

constexpr const DTypeFacts& FactsOf(DType dtype) { return kDTypeFacts[static_cast<int>(dtype)]; }
constexpr absl::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }
constexpr size_t SizeOf(DType dtype) { return FactsOf(dtype).size; }
constexpr bool IsNarrow(DType dtype) { return SizeOf(dtype) == 2; }

}  // namespace stepwell
