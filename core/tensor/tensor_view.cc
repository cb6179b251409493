#include "core/tensor/tensor_view.h"

#include "core/error/error.h"

namespace stepwell {

absl::Status CheckLayout(const TensorView& tensor) {
  size_t count = tensor.size();
  if (tensor.shape) {
    STEPWELL_ASSIGN_OR_RETURN(count, CountElements(*tensor.shape, tensor.name));
  }
  const size_t expected = count * SizeOf(tensor.dtype);
  if (tensor.bytes.size() == expected) return absl::OkStatus();
  return Error(reason::kInvalidTensor, "tensor ", Quote(tensor.name), " has ", tensor.bytes.size(),
               " bytes of data, but ", NameOf(tensor.dtype), " of shape ",
               ToString(tensor.ShapeOrVector()), " takes ", expected);
}

}  // namespace stepwell
