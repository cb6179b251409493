#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/kernels/kernels.h"
#include "core/rules/settings.h"
#include "core/tensor/buffer.h"
#include "core/tensor/tensor_view.h"

namespace stepwell {

inline constexpr size_t kMaxNameLength = 1024;

// A parameter tensor, without its elements.
struct ParameterInfo {
  std::string name;
  DType dtype = DType::kFloat64;
  Shape shape;
  Bounds bounds;
  // The gradients applied since its state was new.
  uint64_t steps = 0;
  size_t group = 0;

  // The size of each of its arrays, or why there can be no such parameter.
  absl::StatusOr<size_t> ArrayBytes() const;
};

// A parameter tensor with its optimizer state.
struct Parameter : ParameterInfo {
  Parameter Clone() const;

  size_t size() const { return values.size() / SizeOf(dtype); }
  // It must not be a scalar.
  size_t RowSize() const { return shape[0] == 0 ? 0 : size() / shape[0]; }
  TensorView View(const Buffer& array) const { return {name, dtype, array.bytes(), shape}; }

  // The elements from `begin` to `end`, without a gradient yet.
  Elements Slice(size_t begin, size_t end) const;

  // Makes the state as it is before any step.
  void ResetState(const Settings& settings);
  // Starts the slots that `settings` keeps and this lacks, and drops the ones that it does not
  // keep.
  void KeepSlots(const Settings& settings);

  // Checks that `tensor` could be this parameter's values: finite, and within the bounds.
  absl::Status CheckValues(const TensorView& tensor) const;
  absl::Status CheckSlot(const SlotSpec& spec, const TensorView& tensor) const;
  // Of the values or a slot.
  void Overwrite(const Buffer& array, const TensorView& checked);

  // Checks values and state that came from outside, and sets `magnitude`.
  absl::Status Validate(const Settings& settings);

  Buffer values;
  // In the order of the rule's slots. One that is not kept is null.
  std::array<Buffer, kMaxSlots> slots;
  // No value or slot element is larger.
  double magnitude = 0;
};

absl::Status RepeatedName(absl::string_view role, absl::string_view name);

// Refuses a count of steps that could wrap round.
absl::Status CheckStepCount(absl::string_view name, uint64_t steps);

// Names the first NaN or infinity in the tensor, calling the tensor `role`. Returns OK if none.
absl::Status CheckFinite(absl::string_view role, const TensorView& tensor);

}  // namespace stepwell
