#include "client/cpp/tensors.h"

#include <cstdint>
#include <utility>

#include "core/tensor/buffer.h"

namespace stepwell {

Tensors::Tensors(std::vector<TensorView> views, std::shared_ptr<const void> storage)
    : views_(std::move(views)), storage_{std::move(storage)} {
  // A payload has no padding, so a tensor can follow a narrower one at an odd address.
  for (TensorView& view : views_) {
    if (reinterpret_cast<uintptr_t>(view.bytes.data()) % SizeOf(view.dtype) == 0) continue;
    const auto aligned = std::make_shared<Buffer>(Buffer::CopyOf(view.bytes));
    view.bytes = aligned->bytes();
    storage_.push_back(aligned);
  }
}

}  // namespace stepwell
