#include "server/sessions/reply_tensors.h"

#include "core/error/error.h"
#include "proto/convert/tensor.h"

namespace stepwell::server {

void ReplyTensors::Add(v1::Tensor& message, absl::string_view name, const Parameter& parameter,
                       DType dtype, v1::Encoding encoding) {
  Describe(name, dtype, parameter.shape, message);
  parts_.push_back({&message, dtype, encoding, bytes_, parameter.size()});
  bytes_ += parameter.size() * SizeOf(dtype);
  if (encoding == v1::ENCODING_PAYLOAD) return;
  // A tag and a length, and longer lengths in the two messages around it.
  constexpr size_t kFraming = 12;
  const size_t width = encoding == v1::ENCODING_DATA ? SizeOf(dtype) : sizeof(double);
  inline_bytes_ += kFraming + parameter.size() * width;
}

absl::Status ReplyTensors::CheckSize(const google::protobuf::Message& reply) const {
  const size_t size = reply.ByteSizeLong() + inline_bytes_;
  if (size <= kMaxReplyBytes) return absl::OkStatus();
  return Error(
      reason::kReplyTooLarge, "the reply would take ", size,
      " bytes, and a gRPC message holds 4 MiB, so nothing was done; ",
      inline_bytes_ > 0 ? "carry the tensors in a payload on SessionService.Stream, or " : "",
      "ask for fewer tensors");
}

std::vector<std::byte*> ReplyTensors::Place(const Payload& payload) const {
  std::vector<std::byte*> places;
  places.reserve(parts_.size());
  for (const Part& part : parts_) places.push_back(payload.bytes.data() + part.offset);
  return places;
}

Payload ReplyTensors::Encode(Payload payload) const {
  if (inline_bytes_ == 0) return parts_.empty() ? Payload() : payload;
  for (const Part& part : parts_) {
    if (part.count == 0) continue;
    const std::byte* elements = payload.bytes.data() + part.offset;
    if (part.encoding == v1::ENCODING_DATA) {
      part.message->mutable_data()->assign(reinterpret_cast<const char*>(elements),
                                           part.count * SizeOf(part.dtype));
    } else {
      part.message->mutable_values()->Resize(static_cast<int>(part.count), 0);
      Convert(part.dtype, elements, DType::kFloat64,
              reinterpret_cast<std::byte*>(part.message->mutable_values()->mutable_data()),
              part.count);
    }
  }
  return {};
}

}  // namespace stepwell::server
