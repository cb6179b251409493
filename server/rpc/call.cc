#include "server/rpc/call.h"

#include <utility>

#include "proto/wire/transport.h"
#include "server/access/tokens.h"
#include "server/rpc/parsed_size.h"
#include "server/rpc/request_kinds.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell::server {
namespace {

// Too little memory to be worth the time that counting it would add to a small step.
constexpr size_t kSmallBytes = size_t{16} << 10;

}  // namespace

Call::Call(Activity& activity, Metrics* metrics) : activity_(activity), metrics_(metrics) {
  context_.AsyncNotifyWhenDone(static_cast<Completion*>(&ended_));
}

void Call::Admit(std::shared_ptr<const Grant> grant, MemoryBudget& budget) {
  grant_ = std::move(grant);
  budget_ = &budget;
  on_withdrawal_.emplace(grant_->withdrawal.get_token(),
                         [this] { std::stop_source(ended_.source).request_stop(); });
}

Task<absl::StatusOr<std::optional<Payload>>> Call::Read(google::protobuf::Message& message,
                                                        std::function<size_t()> payload_size,
                                                        const Prepare* prepare) {
  EndRequest();
  message_memory_.ShrinkTo(0);
  grpc::ByteBuffer frame;
  Completion read;
  stream_.Read(&frame, &read);
  if (!co_await read) co_return std::optional<Payload>();
  in_request_ = activity_.BeginRequest();
  if (!in_request_) co_return Error(reason::kUnavailable, "the server is shutting down");

  if (metrics_ != nullptr) began_ = Metrics::Clock::now();
  if (frame.Length() > kSmallBytes)
    STEPWELL_CO_RETURN_IF_ERROR(co_await AdmitFrame(frame, message));
  FrameReader reader;
  STEPWELL_CO_RETURN_IF_ERROR(reader.Begin(frame, message, payload_size != nullptr));
  frame.Clear();
  STEPWELL_CO_RETURN_IF_ERROR(CheckAllowed(message));
  if (metrics_ != nullptr) timed_type_ = Unwrapped(message).GetDescriptor();
  if (prepare != nullptr && payload_size() > kSmallBytes)
    STEPWELL_CO_RETURN_IF_ERROR(co_await (*prepare)());
  Payload payload;
  if (payload_size) {
    STEPWELL_CO_ASSIGN_OR_RETURN(payload,
                                 co_await budget_->Allocate(payload_size(), "the request"));
  }
  STEPWELL_CO_RETURN_IF_ERROR(reader.Into(payload.bytes));
  if (!reader.done()) {
    const absl::Status status = co_await ReadChunks(reader);
    activity_.Unwatch(context_);
    STEPWELL_CO_RETURN_IF_ERROR(status);
    STEPWELL_CO_RETURN_IF_ERROR(CheckAllowed(message));
  }
  co_return std::optional(std::move(payload));
}

Task<absl::Status> Call::AdmitFrame(grpc::ByteBuffer& frame,
                                    const google::protobuf::Message& message) {
  STEPWELL_CO_ASSIGN_OR_RETURN(const size_t bytes, ParsedSize(frame, *message.GetDescriptor()));
  if (budget_ != nullptr) co_return co_await budget_->Resize(message_memory_, bytes, "the request");
  co_return Error(reason::kLimitExceeded, "this method takes at most ", kSmallBytes, " bytes");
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

Task<absl::StatusOr<ByteSpans>> Call::NextPiece(google::protobuf::Message& message) {
  activity_.Watch(context_);
  grpc::ByteBuffer frame;
  Completion read;
  stream_.Read(&frame, &read);
  const bool arrived = co_await read;
  activity_.Unwatch(context_);
  if (!arrived) co_return Error(reason::kInvalidRequest, "the stream ended inside a payload");
  in_request_ = in_request_ || activity_.BeginRequest();
  if (!in_request_) co_return Error(reason::kUnavailable, "the server is shutting down");
  STEPWELL_CO_RETURN_IF_ERROR(co_await AdmitFrame(frame, message));
  STEPWELL_CO_RETURN_IF_ERROR(piece_.Begin(frame, message, /*has_payload=*/true));
  STEPWELL_CO_RETURN_IF_ERROR(CheckAllowed(message));
  co_return piece_.Chunk();
}

absl::Status Call::CheckAllowed(const google::protobuf::Message& request) const {
  if (grant_ == nullptr) return absl::OkStatus();
  if (grant_->withdrawal.stop_requested()) return absl::CancelledError();
  if (grant_->rights.access == Access::kReadWrite || OnlyReads(request)) return absl::OkStatus();
  return Error(reason::kPermissionDenied, "this token is read-only, and this ",
               Unwrapped(request).GetDescriptor()->name(), " would change something");
}

void Call::CountIfStep(const google::protobuf::Message& response) {
  if (metrics_ == nullptr) return;
  if (const auto* step = As<v1::StepResponse>(Unwrapped(response))) {
    metrics_->CountStep(step->repeated());
  }
}

Task<absl::Status> Call::Send(const google::protobuf::Message& message, Payload payload) {
  CountIfStep(message);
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
  if (const auto* type = std::exchange(timed_type_, nullptr)) {
    metrics_->CountRequest(type->name(), began_);
  }
  if (std::exchange(in_request_, false)) activity_.EndRequest();
}

Task<absl::Status> Call::Finish(absl::Status status) {
  if (metrics_ != nullptr && !status.ok()) metrics_->CountRefusal(status);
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
