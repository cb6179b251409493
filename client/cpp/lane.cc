#include "client/cpp/lane.h"

#include <utility>

namespace stepwell {
namespace {

ShapesByName ShapesOf(const v1::Session& description) {
  ShapesByName shapes;
  for (const v1::TensorInfo& tensor : description.tensors()) {
    shapes[tensor.name()].assign(tensor.shape().begin(), tensor.shape().end());
  }
  return shapes;
}

void Raise(std::atomic<uint64_t>& known, uint64_t step) {
  for (uint64_t seen = known; seen < step && !known.compare_exchange_weak(seen, step);) {
  }
}

void WriteStepOptions(const RemoteStepOptions& options, v1::StepRequest& step) {
  // The two enums have one order.
  step.set_reply(static_cast<v1::Reply>(static_cast<int>(options.reply) + 1));
  if (options.reply_dtype) step.set_reply_dtype(ToProto(*options.reply_dtype));
  step.mutable_options()->insert(options.overrides.begin(), options.overrides.end());
  for (const auto& group : options.group_overrides) {
    step.add_group_options()->mutable_values()->insert(group.begin(), group.end());
  }
  if (options.loss) step.set_loss(*options.loss);
  if (options.weight) step.set_weight(*options.weight);
}

}  // namespace

absl::Status AttachOne(const TensorView& tensor, absl::string_view parameter,
                       const ShapesByName& held, v1::Tensor& message) {
  // The server cannot see where one tensor's bytes end, so it could not catch this.
  STEPWELL_RETURN_IF_ERROR(CheckLayout(tensor));
  Shape shape = tensor.ShapeOrVector();
  if (const auto known = tensor.shape ? held.end() : held.find(parameter); known != held.end()) {
    Shape expected = known->second;
    if (tensor.rows && !expected.empty()) expected[0] = std::ssize(*tensor.rows);
    if (CountElements(expected, parameter).value_or(0) == tensor.size()) shape = expected;
  }
  Describe(tensor.name, tensor.dtype, shape, tensor.rows, message);
  return absl::OkStatus();
}

absl::StatusOr<ByteSpans> Attach(absl::Span<const TensorView> tensors, TensorMessages& messages,
                                 const ShapesByName& held) {
  ByteSpans payload;
  for (const TensorView& tensor : tensors) {
    STEPWELL_RETURN_IF_ERROR(AttachOne(tensor, tensor.name, held, *messages.Add()));
    payload.push_back(tensor.bytes);
  }
  return payload;
}

std::string SessionMethod(absl::string_view name) {
  return absl::StrCat("/stepwell.v1.SessionService/", name);
}

SessionLink::SessionLink(std::shared_ptr<Connection> connection, const v1::Session& description)
    : connection(std::move(connection)),
      id(description.session_id()),
      incarnation(description.incarnation()),
      shapes(ShapesOf(description)),
      known_step_(description.step()),
      parameters_step_(description.step()) {}

std::unique_ptr<Lane> SessionLink::TakeLane() {
  const std::lock_guard lock(mutex_);
  if (idle_lanes_.empty()) return std::make_unique<Lane>(*this);
  std::unique_ptr<Lane> lane = std::move(idle_lanes_.back());
  idle_lanes_.pop_back();
  return lane;
}

void SessionLink::GiveBack(std::unique_ptr<Lane> lane) {
  const std::lock_guard lock(mutex_);
  idle_lanes_.push_back(std::move(lane));
}

absl::StatusOr<v1::Session> SessionLink::Describe() {
  v1::GetSessionRequest request;
  STEPWELL_ASSIGN_OR_RETURN(
      v1::GetSessionResponse response,
      CallOnce<v1::GetSessionResponse>(connection, SessionMethod("GetSession"), Address(request),
                                       Effect::kReads));
  Raise(known_step_, response.session().step());
  return std::move(*response.mutable_session());
}

void SessionLink::NoteParameters(uint64_t step) {
  Raise(known_step_, step);
  Raise(parameters_step_, step);
}

Lane::Lane(SessionLink& link)
    : link_(link),
      exchange_(link.connection, SessionMethod("Stream"), link.id, /*streaming=*/true) {}

v1::WriteId Lane::NextWriteId() {
  v1::WriteId id;
  id.set_writer(writer_);
  id.set_sequence(++sequence_);
  id.set_known_step(link_.known_step());
  return id;
}

absl::Status Lane::SendStep(absl::Span<const TensorView> gradients,
                            const RemoteStepOptions& options, std::shared_ptr<const void> owner) {
  v1::StreamRequest request;
  v1::StepRequest& step = link_.Address(*request.mutable_step());
  STEPWELL_ASSIGN_OR_RETURN(ByteSpans payload,
                            Attach(gradients, *step.mutable_gradients(), link_.shapes));
  WriteStepOptions(options, step);
  step.set_based_on_step(options.based_on_step.value_or(link_.parameters_step()));
  step.set_worker(options.worker.empty() ? link_.worker : options.worker);
  if (options.writer.empty()) {
    *step.mutable_write_id() = NextWriteId();
  } else {
    step.mutable_write_id()->set_writer(options.writer);
    step.mutable_write_id()->set_sequence(options.sequence);
    step.mutable_write_id()->set_known_step(link_.known_step());
  }
  if (owner == nullptr) {
    const auto copy = std::make_shared<Buffer>(TotalSize(payload));
    std::byte* next = copy->data();
    for (const auto part : payload) next = std::copy(part.begin(), part.end(), next);
    payload = {copy->bytes()};
    owner = copy;
  }
  Send(FrameWriter(request, std::move(payload), std::move(owner)), Effect::kChanges);
  return absl::OkStatus();
}

absl::StatusOr<StepResult> Lane::ReceiveStep() {
  STEPWELL_ASSIGN_OR_RETURN(const std::shared_ptr<StreamReply> reply, Receive());
  const v1::StepResponse& response = reply->message.step();
  link_.NoteParameters(response.step());
  StepResult result;
  result.step = response.step();
  result.repeated = response.repeated();
  if (response.has_lr()) result.lr = response.lr();
  if (response.has_gradient_norm()) result.gradient_norm = response.gradient_norm();
  if (response.has_staleness()) result.staleness = response.staleness();
  result.group_lrs.assign(response.group_lrs().begin(), response.group_lrs().end());
  result.contributors = response.contributors();
  const bool updates = !response.updates().empty();
  STEPWELL_ASSIGN_OR_RETURN(std::vector<TensorView> views,
                            TensorDecoder(reply->payload->bytes())
                                .Last(updates ? response.updates() : response.parameters()));
  (updates ? result.updates_ : result.parameters) = Tensors(std::move(views), reply);
  return result;
}

absl::StatusOr<std::shared_ptr<StreamReply>> Lane::Receive() {
  auto reply = std::make_shared<StreamReply>();
  absl::StatusOr<std::shared_ptr<const Buffer>> payload = exchange_.Receive(reply->message);
  if (payload.ok()) {
    reply->payload = *std::move(payload);
    return reply;
  }
  // An attempt that was given up on could still land, so its number must never be used again.
  writer_ = RandomName();
  sequence_ = 0;
  return payload.status();
}

}  // namespace stepwell
