#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/tensor/tensor_view.h"

namespace stepwell {

// The tensors of a reply. Copies share the same elements, which are aligned for their type.
class Tensors {
 public:
  Tensors() = default;
  // `storage` keeps the views valid.
  Tensors(std::vector<TensorView> views, std::shared_ptr<const void> storage);

  const std::vector<TensorView>& views() const { return views_; }

  // Empty unless there is such a tensor, of type T.
  template <Real T>
  std::span<const T> Values(absl::string_view name) const {
    for (const TensorView& view : views_) {
      if (view.name == name && view.dtype == kDTypeOf<T>) {
        return {reinterpret_cast<const T*>(view.bytes.data()), view.size()};
      }
    }
    return {};
  }

 private:
  std::vector<TensorView> views_;
  std::vector<std::shared_ptr<const void>> storage_;
};

}  // namespace stepwell
