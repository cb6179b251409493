#include "core/optimizer/parameter.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "core/error/error.h"

namespace stepwell {
namespace {

struct FoundElement {
  size_t index;
  double value;
};

// The first element that is not in [lower, upper].
std::optional<FoundElement> FindOutside(const TensorView& tensor, double lower, double upper) {
  constexpr size_t kBlock = 1024;
  std::array<double, kBlock> wide;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (size_t begin = 0; begin < tensor.size(); begin += kBlock) {
    const size_t count = std::min(kBlock, tensor.size() - begin);
    Convert(tensor.dtype, &tensor.bytes[begin * SizeOf(tensor.dtype)], DType::kFloat64,
            reinterpret_cast<std::byte*>(wide.data()), count);
    for (size_t i = 0; i < count; ++i) {
      if (!(wide[i] >= lower && wide[i] <= upper)) return FoundElement{begin + i, wide[i]};
    }
  }
  return std::nullopt;
}

double RoundTo(DType dtype, double value) {
  return dtype == DType::kFloat32 ? static_cast<float>(value) : value;
}

Buffer Filled(DType dtype, size_t bytes, double value) {
  Buffer array(bytes);
  if (value == 0) {
    std::memset(array.data(), 0, bytes);
  } else if (dtype == DType::kFloat32) {
    std::ranges::fill(array.as<float>(), static_cast<float>(value));
  } else {
    std::ranges::fill(array.as<double>(), value);
  }
  return array;
}

// No element is larger. Twice the norm leaves room for its rounding.
absl::StatusOr<double> BoundFinite(absl::string_view role, const TensorView& tensor) {
  const double norm = Norm(tensor.dtype, tensor.bytes.data(), tensor.size());
  if (std::isnan(norm)) return CheckFinite(role, tensor);
  return 2 * norm;
}

absl::Status NarrowParameter(absl::string_view name, DType dtype) {
  return Error(reason::kDtypeMismatch, "parameter ", Quote(name), " is ", NameOf(dtype),
               "; parameters must be float32 or float64");
}

}  // namespace

absl::Status CheckFinite(absl::string_view role, const TensorView& tensor) {
  const double largest = FactsOf(DType::kFloat64).largest;
  const std::optional<FoundElement> found = FindOutside(tensor, -largest, largest);
  if (!found) return absl::OkStatus();
  return Error(reason::kNotFinite, role, " ", Quote(tensor.name), " is ",
               std::isnan(found->value) ? "NaN" : Digits(found->value), " at element ",
               found->index, "; every element must be finite");
}

absl::StatusOr<size_t> Parameter::ArrayBytes(const ParameterInfo& info) {
  if (info.name.size() > kMaxNameLength) {
    return Error(reason::kLimitExceeded, "the tensor name ", Quote(info.name), " has ",
                 info.name.size(), " bytes; the limit is ", kMaxNameLength);
  }
  if (info.name.empty()) return Error(reason::kInvalidTensor, "a parameter has no name");
  if (IsNarrow(info.dtype)) return NarrowParameter(info.name, info.dtype);
  if (!(info.bounds.lower <= info.bounds.upper)) {
    return Error(reason::kInvalidOption, "the bounds of ", Quote(info.name), " are [",
                 Digits(info.bounds.lower), ", ", Digits(info.bounds.upper),
                 "]; the lower must not exceed the upper");
  }
  STEPWELL_ASSIGN_OR_RETURN(const size_t count, CountElements(info.shape, info.name));
  return count * SizeOf(info.dtype);
}

absl::StatusOr<Parameter> Parameter::Allocate(ParameterInfo info, const Settings& settings) {
  STEPWELL_ASSIGN_OR_RETURN(const size_t bytes, ArrayBytes(info));
  STEPWELL_RETURN_IF_ERROR(settings.CheckPrecision(info.dtype));
  Parameter parameter{std::move(info), Buffer(bytes)};
  for (size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (settings.KeepsSlot(slot)) parameter.slots[slot] = Buffer(bytes);
  }
  return parameter;
}

Parameter Parameter::Clone() const {
  Parameter clone{*this, Buffer::CopyOf(values.bytes()), {}, magnitude};
  for (size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (slots[slot]) clone.slots[slot] = Buffer::CopyOf(slots[slot].bytes());
  }
  return clone;
}

Elements Parameter::Slice(size_t begin, size_t end) const {
  const size_t offset = begin * SizeOf(dtype);
  Elements elements{.count = end - begin, .parameters = values.data() + offset};
  for (size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (slots[slot]) elements.slots[slot] = slots[slot].data() + offset;
  }
  return elements;
}

void Parameter::ResetState(const Settings& settings) {
  steps = 0;
  slots = {};
  KeepSlots(settings);
}

void Parameter::KeepSlots(const Settings& settings) {
  for (size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (!settings.KeepsSlot(slot)) {
      slots[slot] = Buffer();
    } else if (!slots[slot]) {
      const double start = RoundTo(dtype, settings.SlotStart(slot));
      slots[slot] = Filled(dtype, values.size(), start);
      magnitude = std::max(magnitude, start);
    }
  }
}

void Parameter::SetValues(const TensorView& checked) {
  std::ranges::copy(checked.bytes, values.data());
  magnitude = std::max(magnitude, *BoundFinite("parameter", checked));
}

absl::Status Parameter::CheckValues(const TensorView& tensor) const {
  if (IsNarrow(tensor.dtype)) return NarrowParameter(name, tensor.dtype);
  STEPWELL_RETURN_IF_ERROR(BoundFinite("parameter", tensor).status());
  if (bounds == Bounds()) return absl::OkStatus();
  const std::optional<FoundElement> found =
      FindOutside(tensor, RoundTo(dtype, bounds.lower), RoundTo(dtype, bounds.upper));
  if (!found) return absl::OkStatus();
  return Error(reason::kInvalidTensor, "parameter ", Quote(name), " is ", Digits(found->value),
               " at element ", found->index, ", outside its bounds [", Digits(bounds.lower), ", ",
               Digits(bounds.upper), "]");
}

absl::Status Parameter::Validate(const Settings& settings) {
  STEPWELL_RETURN_IF_ERROR(CheckValues(View(values)));
  magnitude = *BoundFinite("parameter", View(values));
  for (size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (!slots[slot]) continue;
    const SlotSpec& spec = settings.rule().slots[slot];
    const std::string role = absl::StrCat("state ", spec.name, " of");
    STEPWELL_ASSIGN_OR_RETURN(const double bound, BoundFinite(role, View(slots[slot])));
    magnitude = std::max(magnitude, bound);
    if (!spec.non_negative) continue;
    if (const auto found = FindOutside(View(slots[slot]), 0, Bounds().upper)) {
      return Error(reason::kInvalidTensor, role, " ", Quote(name), " is ", Digits(found->value),
                   " at element ", found->index, "; it cannot be negative");
    }
  }
  return absl::OkStatus();
}

}  // namespace stepwell
