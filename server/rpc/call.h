#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_stream.h"
#include "proto/wire/frames.h"
#include "server/async/task.h"
#include "server/memory/budget.h"
#include "server/monitor/metrics.h"
#include "server/rpc/activity.h"
#include "server/rpc/completion.h"

namespace stepwell::server {

struct Grant;

// One call of any method. On the wire, every kind of method is a stream of messages each way.
class Call {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  // `metrics` may be null.
  Call(Activity& activity, Metrics* metrics);

  // From now on every request is checked against the grant, and the call is cancelled if that is
  // withdrawn. Only an admitted call can have a payload.
  void Admit(std::shared_ptr<const Grant> grant, MemoryBudget& budget);

  // Reads the next request into `message`, and returns its payload; or nothing, if the client has
  // sent its last. The request counts as in progress until the next is awaited, or the call ends.
  // `prepare` is awaited before a large payload is given memory.
  using Prepare = std::function<Task<absl::Status>()>;
  template <class Request>
  Task<absl::StatusOr<std::optional<Payload>>> Next(Request& message,
                                                    const Prepare* prepare = nullptr) {
    if constexpr (CarriesPayload<Request>) {
      return Read(
          message, [&message] { return message.payload_size(); }, prepare);
    } else {
      return Read(message, nullptr, nullptr);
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
  Task<absl::StatusOr<ByteSpans>> NextPiece(google::protobuf::Message& message);

  // Fails if the client has gone.
  Task<absl::Status> Send(const google::protobuf::Message& message, Payload payload);
  Task<absl::Status> Send(const google::protobuf::Message& message) { return Send(message, {}); }

  // Sends `message` together with the end of the call, if the handler succeeds. It keeps `memory`
  // until then.
  void SendLast(const google::protobuf::Message& message, std::shared_ptr<const void> memory = {}) {
    last_memory_ = std::move(memory);
    CountIfStep(message);
    last_ = FrameWriter(message).Next();
  }

  // Stops counting the request as in progress, so that a server that drains does not wait for it.
  void EndRequest();

  // Stop is requested when the client cancels, its deadline passes, its token is revoked, or the
  // server shuts down.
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

  Task<absl::StatusOr<std::optional<Payload>>> Read(google::protobuf::Message& message,
                                                    std::function<size_t()> payload_size,
                                                    const Prepare* prepare);
  Task<absl::Status> AdmitFrame(grpc::ByteBuffer& frame, const google::protobuf::Message& message);
  Task<absl::Status> ReadChunks(FrameReader& reader);
  absl::Status CheckAllowed(const google::protobuf::Message& request) const;
  void CountIfStep(const google::protobuf::Message& response);

  Activity& activity_;
  Metrics* const metrics_;
  std::shared_ptr<const Grant> grant_;
  MemoryBudget* budget_ = nullptr;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  Ended ended_;
  std::optional<std::stop_callback<std::function<void()>>> on_withdrawal_;
  bool in_request_ = false;
  Reservation message_memory_;
  FrameReader piece_;
  // Of the request in progress, if it is being timed.
  const google::protobuf::Descriptor* timed_type_ = nullptr;
  Metrics::Clock::time_point began_;
  std::optional<grpc::ByteBuffer> last_;
  std::shared_ptr<const void> last_memory_;
};

}  // namespace stepwell::server
