#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/exchange.h"
#include "client/cpp/session.h"
#include "proto/convert/tensor.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell {

// The path of a method of SessionService.
std::string SessionMethod(absl::string_view name);

using ShapesByName = absl::flat_hash_map<std::string, Shape>;

// Describes a tensor in `message`. One without a shape takes that of `parameter`, if it fills it.
absl::Status AttachOne(const TensorView& tensor, absl::string_view parameter,
                       const ShapesByName& held, v1::Tensor& message);
// The same for several, and returns their bytes as a payload.
absl::StatusOr<ByteSpans> Attach(absl::Span<const TensorView> tensors, TensorMessages& messages,
                                 const ShapesByName& held = {});

// A reply on SessionService.Stream, which the tensors in it keep alive.
struct StreamReply {
  v1::StreamResponse message;
  std::shared_ptr<const Buffer> payload;
};

// What the handles on one session share. Thread-safe.
class SessionLink {
 public:
  SessionLink(std::shared_ptr<Connection> connection, const v1::Session& description);

  // Concurrent callers each have a lane of their own.
  std::unique_ptr<Lane> TakeLane();
  void GiveBack(std::unique_ptr<Lane> lane);

  absl::StatusOr<v1::Session> Describe();
  // The caller has been given the parameters of this step.
  void NoteParameters(uint64_t step);
  uint64_t parameters_step() const { return parameters_step_; }
  // The last step that the session is known to have reached.
  uint64_t known_step() const { return known_step_; }

  template <class Request>
  Request& Address(Request& request) const {
    request.set_session_id(id);
    request.set_incarnation(incarnation);
    return request;
  }

  const std::shared_ptr<Connection> connection;
  const std::string id;
  const std::string incarnation;
  const std::string worker = RandomName();
  const ShapesByName shapes;

 private:
  std::atomic<uint64_t> known_step_;
  std::atomic<uint64_t> parameters_step_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
};

// A stream to one session, and the writer whose changes it carries. Not thread-safe.
class Lane {
 public:
  explicit Lane(SessionLink& link);

  // The id of this writer's next change.
  v1::WriteId NextWriteId();

  // Without an owner of the gradients, it copies them.
  absl::Status SendStep(absl::Span<const TensorView> gradients, const RemoteStepOptions& options,
                        std::shared_ptr<const void> owner);
  absl::StatusOr<StepResult> ReceiveStep();

  void Send(FrameWriter request, Effect effect) { exchange_.Send(std::move(request), effect); }
  absl::StatusOr<std::shared_ptr<StreamReply>> Receive();
  bool idle() const { return exchange_.unanswered() == 0; }

 private:
  SessionLink& link_;
  Exchange exchange_;
  std::string writer_ = RandomName();
  uint64_t sequence_ = 0;
};

}  // namespace stepwell
