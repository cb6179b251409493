#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "core/tensor/tensor_view.h"
#include "server/memory/budget.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell::server {

// A message with the bytes of its tensors.
template <class Message>
struct WithPayload {
  Message message;
  Payload payload;
};

using StepReply = WithPayload<v1::StepResponse>;

// The tensors of a reply. They are described first, so that a reply that cannot be delivered is
// refused before anything changes; then written as bytes; then encoded.
class ReplyTensors {
 public:
  // The reply must have all its tensors, without their elements. It is borrowed.
  explicit ReplyTensors(v1::StepResponse& reply);
  explicit ReplyTensors(v1::ReadSessionResponse& reply);

  // Checks that the reply can be delivered in this encoding.
  absl::Status CheckSize(v1::Encoding encoding) const;

  size_t bytes() const { return bytes_; }
  // What the elements add to the message itself.
  size_t InlineBytes(v1::Encoding encoding) const;

  // Where each tensor's elements go in a payload of bytes().
  std::vector<std::byte*> Place(const Payload& payload) const;

  // Whether each tensor would take exactly the place of one of these, which are in `payload`.
  bool WouldLieOn(std::span<const TensorView> others, const Payload& payload) const;

  // Moves the elements into the reply, if the encoding has them there. Returns what is left to
  // send.
  Payload Encode(Payload payload, v1::Encoding encoding) const;

 private:
  struct Part {
    v1::Tensor* message;
    DType dtype;
    size_t offset;
    size_t count;
  };

  void Add(google::protobuf::RepeatedPtrField<v1::Tensor>& messages);

  const google::protobuf::Message* reply_;
  std::vector<Part> parts_;
  size_t bytes_ = 0;
  size_t elements_ = 0;
};

}  // namespace stepwell::server
