#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/optimizer/parameter.h"
#include "google/protobuf/message.h"
#include "server/memory/budget.h"
#include "stepwell/v1/tensor.pb.h"

namespace stepwell::server {

// What every gRPC runtime accepts by default, less room for the fields around the tensors.
inline constexpr size_t kMaxReplyBytes = (size_t{4} << 20) - 256;

// A message with the bytes of its tensors.
template <class Message>
struct WithPayload {
  Message message;
  Payload payload;
};

// The tensors of a reply. They are described first, so that a reply that cannot be delivered is
// refused before anything changes; then written as bytes; then encoded.
class ReplyTensors {
 public:
  // Describes a tensor that is shaped like `parameter`. `message` must stay where it is.
  void Add(v1::Tensor& message, absl::string_view name, const Parameter& parameter, DType dtype,
           v1::Encoding encoding);

  // Checks that `reply`, which holds the tensors, can be delivered once they are encoded.
  absl::Status CheckSize(const google::protobuf::Message& reply) const;

  size_t bytes() const { return bytes_; }
  DType dtype(size_t index) const { return parts_[index].dtype; }

  // Where each tensor's elements go in a payload of bytes().
  std::vector<std::byte*> Place(const Payload& payload) const;

  // Moves the elements into the messages that asked for them. Returns what is left to send.
  Payload Encode(Payload payload) const;

 private:
  struct Part {
    v1::Tensor* message;
    DType dtype;
    v1::Encoding encoding;
    size_t offset;
    size_t count;
  };

  std::vector<Part> parts_;
  size_t bytes_ = 0;
  size_t inline_bytes_ = 0;
};

}  // namespace stepwell::server
