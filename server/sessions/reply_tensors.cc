#include "server/sessions/reply_tensors.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/error/error.h"
#include "proto/convert/tensor.h"

namespace stepwell::server {

ReplyTensors::ReplyTensors(v1::StepResponse& reply) : reply_(&reply) {
  Add(*reply.mutable_parameters());
  Add(*reply.mutable_updates());
}

ReplyTensors::ReplyTensors(v1::ReadSessionResponse& reply) : reply_(&reply) {
  Add(*reply.mutable_parameters());
  for (v1::TensorState& state : *reply.mutable_state()) Add(*state.mutable_slots());
}

void ReplyTensors::Add(TensorMessages& messages) {
  for (v1::Tensor& message : messages) {
    const DType dtype = *FromProto(message.dtype(), message.name());
    const size_t count = std::accumulate(message.shape().begin(), message.shape().end(), size_t{1},
                                         std::multiplies());
    parts_.push_back({&message, dtype, bytes_, count});
    bytes_ += count * SizeOf(dtype);
    elements_ += count;
  }
}

size_t ReplyTensors::InlineBytes(v1::Encoding encoding) const {
  // A tag and a length, and longer lengths in the two messages around it.
  constexpr size_t kFraming = 12;
  if (encoding == v1::ENCODING_PAYLOAD) return 0;
  return kFraming * parts_.size() +
         (encoding == v1::ENCODING_DATA ? bytes_ : elements_ * sizeof(double));
}

absl::Status ReplyTensors::CheckSize(v1::Encoding encoding) const {
  // What every gRPC runtime accepts by default, less room for the fields that are not set yet.
  constexpr size_t kMaxReplyBytes = (size_t{4} << 20) - 256;
  const bool in_payload = encoding == v1::ENCODING_PAYLOAD;
  const size_t size = reply_->ByteSizeLong() + InlineBytes(encoding);
  if (size <= kMaxReplyBytes) return absl::OkStatus();
  return Error(reason::kReplyTooLarge, "the reply would take ", size,
               " bytes, and a gRPC message holds 4 MiB, so nothing was done; ",
               in_payload ? "" : "carry the tensors in a payload on SessionService.Stream, or ",
               "ask for fewer tensors or rows");
}

std::vector<std::byte*> ReplyTensors::Place(const Payload& payload) const {
  std::vector<std::byte*> places;
  places.reserve(parts_.size());
  for (const Part& part : parts_) places.push_back(payload.bytes.data() + part.offset);
  return places;
}

bool ReplyTensors::WouldLieOn(std::span<const TensorView> others, const Payload& payload) const {
  return !payload.bytes.empty() && bytes_ == payload.bytes.size() &&
         std::ranges::equal(parts_, others, [&](const Part& part, const TensorView& other) {
           return payload.bytes.data() + part.offset == other.bytes.data();
         });
}

Payload ReplyTensors::Encode(Payload payload, v1::Encoding encoding) const {
  if (encoding == v1::ENCODING_PAYLOAD) return payload;
  for (const Part& part : parts_) {
    if (part.count == 0) continue;
    const std::byte* elements = payload.bytes.data() + part.offset;
    if (encoding == v1::ENCODING_DATA) {
      part.message->mutable_data()->assign(reinterpret_cast<const char*>(elements),
                                           part.count * SizeOf(part.dtype));
    } else {
      auto& values = *part.message->mutable_values();
      const int count = static_cast<int>(part.count);
      values.Clear();
      values.Reserve(count);
      Convert(part.dtype, elements, DType::kFloat64,
              reinterpret_cast<std::byte*>(values.AddNAlreadyReserved(count)), part.count);
    }
  }
  return {};
}

}  // namespace stepwell::server
