#include "client/cpp/exchange.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/stream.h"
#include "grpcpp/channel.h"

namespace stepwell {
namespace {

// A program may hold thousands of sessions, and a server limits the streams that are open.
constexpr int kMostKeptStreams = 256;

// A proxy routes a stream once. One that began while its replica was away must not stay elsewhere.
constexpr absl::Duration kRouteAgainAfter = absl::Seconds(5);

bool LeavesDoubt(const absl::Status& status) {
  return IsLost(status) || HasReason(status, reason::kOutcomeUnknown);
}

bool SaysSessionIsGone(const absl::Status& status) {
  return HasReason(status, reason::kIncarnationChanged) ||
         HasReason(status, reason::kSessionNotFound);
}

}  // namespace

bool IsLost(const absl::Status& status) {
  return ReasonOf(status).empty() &&
         (absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsInternal(status) ||
          absl::IsUnknown(status) || absl::IsResourceExhausted(status));
}

Exchange::Exchange(std::shared_ptr<Connection> connection, std::string method, std::string subject,
                   bool streaming)
    : connection_(std::move(connection)),
      method_(std::move(method)),
      subject_(std::move(subject)),
      streaming_(streaming) {}

Exchange::Exchange(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

void Exchange::Send(FrameWriter request, Effect effect) {
  if (unanswered_.empty() && absl::Now() - opened_at_ > kRouteAgainAfter) stream_.reset();
  unanswered_.push_back({std::move(request), effect});
  stream_ == nullptr ? Reopen() : Write(unanswered_.back().frames);
}

absl::StatusOr<Exchange::Payload> Exchange::Receive(google::protobuf::MessageLite& response,
                                                    const std::function<size_t()>& payload_size) {
  if (unanswered_.empty()) return Error(reason::kInvalidRequest, "no request awaits a reply");
  absl::Time deadline = absl::InfiniteFuture();
  for (absl::Duration pause;;
       pause = std::min(2 * pause + absl::Milliseconds(2), absl::Seconds(1))) {
    absl::StatusOr<Payload> payload = ReadReply(response, payload_size);
    if (payload.ok()) {
      connection_->NoteAnswer();
      unanswered_.pop_front();
      if (unanswered_.empty() && connection_->open_streams() > kMostKeptStreams) stream_.reset();
      return payload;
    }
    const absl::Status& failure = payload.status();
    if (stream_->started() && LeavesDoubt(failure)) {
      for (Request& request : unanswered_) request.in_doubt = true;
    }
    stream_.reset();
    if (!LeavesDoubt(failure) && !absl::IsUnavailable(failure)) return GiveUp(failure);

    deadline = std::min(deadline, absl::Now() + connection_->Patience());
    absl::SleepFor(std::min(pause, deadline - absl::Now()));
    // Not until the deadline, since only another attempt shows that TLS has begun to fail.
    connection_->channel()->WaitForConnected(
        absl::ToChronoTime(std::min(deadline, absl::Now() + absl::Seconds(1))));
    if (absl::Now() >= deadline) {
      return GiveUp(Error(reason::kUnavailable, "no Stepwell server answers at ",
                          connection_->address(), " (", failure.message(), ")"));
    }
    Reopen();
  }
}

absl::StatusOr<Exchange::Payload> Exchange::ReadReply(google::protobuf::MessageLite& response,
                                                      const std::function<size_t()>& payload_size) {
  const auto ended = [&] {
    const absl::Status status = stream_->Finish();
    return status.ok() ? absl::UnavailableError("the call ended without a reply") : status;
  };
  std::optional<grpc::ByteBuffer> frame = stream_->Read();
  if (!frame) return ended();
  FrameReader reader;
  STEPWELL_RETURN_IF_ERROR(reader.Begin(*frame, response, payload_size != nullptr));
  const std::shared_ptr<Buffer> payload = BufferFor(payload_size ? payload_size() : 0);
  STEPWELL_RETURN_IF_ERROR(reader.Into(payload->bytes()));
  while (!reader.done()) {
    std::optional<grpc::ByteBuffer> chunk = stream_->Read();
    if (!chunk) return ended();
    STEPWELL_RETURN_IF_ERROR(reader.Continue(*chunk));
  }
  if (!streaming_) stream_->Finish().IgnoreError();
  return payload;
}

void Exchange::Write(FrameWriter frames) {
  while (!frames.done() && stream_->Write(frames.Next(), !streaming_)) {
  }
}

void Exchange::Reopen() {
  stream_ = std::make_unique<Stream>(*connection_, method_, subject_);
  opened_at_ = absl::Now();
  for (const Request& request : unanswered_) Write(request.frames);
}

absl::Status Exchange::GiveUp(const absl::Status& last) {
  const bool unknown = std::ranges::any_of(unanswered_, [](const Request& request) {
    return request.in_doubt && request.effect == Effect::kChanges;
  });
  unanswered_.clear();
  // Whether it was applied no longer matters if the session that it was meant for is gone. And a
  // stale step was not a repeat, and stays stale, so no attempt at it has landed or will.
  if (!unknown || SaysSessionIsGone(last) || HasReason(last, reason::kStaleGradient)) return last;
  return Error(reason::kOutcomeUnknown,
               "the request may or may not have been applied. To find out, read the session's step "
               "once the server answers, or send it again with the same writer and sequence. The "
               "last attempt: ",
               last.message());
}

std::shared_ptr<Buffer> Exchange::BufferFor(size_t size) {
  for (const std::shared_ptr<Buffer>& buffer : recent_) {
    if (buffer.use_count() == 1 && buffer->size() == size) return buffer;
  }
  recent_[1] = std::exchange(recent_[0], std::make_shared<Buffer>(size));
  return recent_[0];
}

}  // namespace stepwell
