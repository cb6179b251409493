#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_stream.h"
#include "proto/wire/frames.h"
#include "server/async/task.h"
#include "server/memory/budget.h"
#include "server/rpc/activity.h"
#include "server/rpc/completion.h"

namespace stepwell::server {

// One call of any method. On the wire, every kind of method is a stream of messages each way.
class Call {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  Call(MemoryBudget& budget, Activity& activity);

  // Reads the next request into `message`, and returns its payload; or nothing, if the client has
  // sent its last. The request counts as in progress until the next is awaited, or the call ends.
  template <class Request>
  Task<absl::StatusOr<std::optional<Payload>>> Next(Request& message) {
    if constexpr (CarriesPayload<Request>) {
      return Read(message, [&message] { return message.payload_size(); });
    } else {
      return Read(message, nullptr);
    }
  }

  // The same, for a request that must come.
  template <class Request>
  Task<absl::StatusOr<Payload>> Receive(Request& message) {
    STEPWELL_CO_ASSIGN_OR_RETURN(std::optional<Payload> payload, co_await Next(message));
    if (!payload) co_return Error(reason::kInvalidRequest, "the call has no request");
    co_return *std::move(payload);
  }

  // For a payload too large to hold: reads one message that must come, and returns its chunk, which
  // stays valid until the next call. The request counts as in progress until the call ends.
  Task<absl::StatusOr<ByteSpans>> NextPiece(google::protobuf::MessageLite& message);

  // Fails if the client has gone.
  Task<absl::Status> Send(const google::protobuf::MessageLite& message, Payload payload);
  Task<absl::Status> Send(const google::protobuf::MessageLite& message) {
    return Send(message, {});
  }

  // Sends `message` together with the end of the call, if the handler succeeds.
  void SendLast(const google::protobuf::MessageLite& message) {
    last_ = FrameWriter(message).Next();
  }

  // Stops counting the request as in progress, so that a server that drains does not wait for it.
  void EndRequest();

  // Stop is requested when the client cancels, its deadline passes, or the server shuts down.
  std::stop_token cancellation() const { return ended_.source.get_token(); }

  // For the server, which starts and ends the call.
  grpc::ServerContext& context() { return context_; }
  Stream& stream() { return stream_; }
  Task<absl::Status> Finish(absl::Status status);

 private:
  struct Ended : Completion {
    void Complete(bool ok) override {
      source.request_stop();
      Completion::Complete(ok);
    }
    std::stop_source source;
  };

  Task<absl::StatusOr<std::optional<Payload>>> Read(google::protobuf::MessageLite& message,
                                                    std::function<size_t()> payload_size);
  Task<absl::Status> ReadChunks(FrameReader& reader);

  MemoryBudget& budget_;
  Activity& activity_;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  Ended ended_;
  bool in_request_ = false;
  FrameReader piece_;
  std::optional<grpc::ByteBuffer> last_;
};

}  // namespace stepwell::server
