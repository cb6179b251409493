#include "server/rpc/call.h"

#include <utility>

#include "proto/wire/transport.h"

namespace stepwell::server {

Call::Call(MemoryBudget& budget, Activity& activity) : budget_(budget), activity_(activity) {
  context_.AsyncNotifyWhenDone(static_cast<Completion*>(&ended_));
}

Task<absl::StatusOr<std::optional<Payload>>> Call::Read(google::protobuf::MessageLite& message,
                                                        std::function<size_t()> payload_size) {
  EndRequest();
  grpc::ByteBuffer frame;
  Completion read;
  stream_.Read(&frame, &read);
  if (!co_await read) co_return std::optional<Payload>();
  in_request_ = activity_.BeginRequest();
  if (!in_request_) co_return Error(reason::kUnavailable, "the server is shutting down");

  FrameReader reader;
  STEPWELL_CO_RETURN_IF_ERROR(reader.Begin(frame, message, payload_size != nullptr));
  frame.Clear();
  const size_t size = payload_size ? payload_size() : 0;
  STEPWELL_CO_ASSIGN_OR_RETURN(Payload payload, co_await budget_.Allocate(size, "the request"));
  STEPWELL_CO_RETURN_IF_ERROR(reader.Into(payload.bytes));
  if (!reader.done()) {
    const absl::Status status = co_await ReadChunks(reader);
    activity_.Unwatch(context_);
    STEPWELL_CO_RETURN_IF_ERROR(status);
  }
  co_return std::optional(std::move(payload));
}

Task<absl::Status> Call::ReadChunks(FrameReader& reader) {
  while (!reader.done()) {
    activity_.Watch(context_);
    grpc::ByteBuffer frame;
    Completion read;
    stream_.Read(&frame, &read);
    if (!co_await read) {
      co_return Error(reason::kInvalidRequest, "the stream ended inside a payload");
    }
    STEPWELL_CO_RETURN_IF_ERROR(reader.Continue(frame));
  }
  co_return absl::OkStatus();
}

Task<absl::StatusOr<ByteSpans>> Call::NextPiece(google::protobuf::MessageLite& message) {
  activity_.Watch(context_);
  grpc::ByteBuffer frame;
  Completion read;
  stream_.Read(&frame, &read);
  const bool arrived = co_await read;
  activity_.Unwatch(context_);
  if (!arrived) co_return Error(reason::kInvalidRequest, "the stream ended inside a payload");
  in_request_ = in_request_ || activity_.BeginRequest();
  if (!in_request_) co_return Error(reason::kUnavailable, "the server is shutting down");
  STEPWELL_CO_RETURN_IF_ERROR(piece_.Begin(frame, message, /*has_payload=*/true));
  co_return piece_.Chunk();
}

Task<absl::Status> Call::Send(const google::protobuf::MessageLite& message, Payload payload) {
  FrameWriter frames(message, ByteSpans(1, payload.bytes), std::move(payload.owner));
  bool delivered = true;
  while (delivered && !frames.done()) {
    activity_.Watch(context_);
    Completion written;
    stream_.Write(frames.Next(), &written);
    delivered = co_await written;
  }
  activity_.Unwatch(context_);
  co_return delivered ? absl::OkStatus() : absl::CancelledError("the client has gone");
}

void Call::EndRequest() {
  if (std::exchange(in_request_, false)) activity_.EndRequest();
}

Task<absl::Status> Call::Finish(absl::Status status) {
  Completion finished;
  activity_.Watch(context_);
  if (status.ok() && last_) {
    stream_.WriteAndFinish(*last_, grpc::WriteOptions(), grpc::Status::OK, &finished);
  } else {
    if (const std::string reason = ReasonOf(status); !reason.empty()) {
      context_.AddTrailingMetadata(kReasonTrailer, reason);
    }
    stream_.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
                   &finished);
  }
  co_await finished;
  activity_.Unwatch(context_);
  EndRequest();
  co_await ended_;
  co_return status;
}

}  // namespace stepwell::server
