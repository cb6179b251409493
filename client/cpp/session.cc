#include "client/cpp/session.h"

#include <utility>

#include "client/cpp/files.h"
#include "client/cpp/lane.h"
#include "proto/convert/optimizer.h"

namespace stepwell {
namespace {

// A change that is refused as too old was never applied. It is sent once more, as a new writer
// that knows the current step.
template <class Attempt>
auto EvenIfForgotten(SessionLink& link, Attempt attempt) {
  auto outcome = attempt();
  if (!HasReason(outcome.status(), reason::kWriterForgotten)) return outcome;
  link.Describe().IgnoreError();
  return attempt();
}

template <class Use>
auto OnLane(SessionLink& link, Use use) {
  std::unique_ptr<Lane> lane = link.TakeLane();
  auto outcome = EvenIfForgotten(link, [&] { return use(*lane); });
  link.GiveBack(std::move(lane));
  return outcome;
}

absl::StatusOr<std::shared_ptr<StreamReply>> Ask(SessionLink& link,
                                                 const v1::StreamRequest& request) {
  return OnLane(link, [&](Lane& lane) {
    lane.Send(FrameWriter(request), Effect::kReads);
    return lane.Receive();
  });
}

template <class Response, class Request>
absl::Status ChangeOnce(SessionLink& link, absl::string_view method, Request& request) {
  return EvenIfForgotten(link,
                         [&] {
                           *link.Address(request).mutable_write_id() = Lane(link).NextWriteId();
                           return CallOnce<Response>(link.connection, SessionMethod(method),
                                                     request, Effect::kChanges);
                         })
      .status();
}

absl::StatusOr<Reading> Read(SessionLink& link, const ReadOptions& options, v1::Contents contents) {
  v1::StreamRequest request;
  v1::ReadSessionRequest& read = link.Address(*request.mutable_read_session());
  read.mutable_names()->Add(options.names.begin(), options.names.end());
  for (const auto& [name, rows] : options.rows) {
    (*read.mutable_rows())[name].mutable_indices()->Add(rows.begin(), rows.end());
  }
  if (options.after_step) read.set_after_step(*options.after_step);
  if (options.wait != absl::InfiniteDuration())
    read.set_wait_seconds(absl::ToDoubleSeconds(options.wait));
  read.set_contents(contents);
  read.set_encoding(v1::ENCODING_PAYLOAD);
  STEPWELL_ASSIGN_OR_RETURN(const std::shared_ptr<StreamReply> reply, Ask(link, request));

  const v1::ReadSessionResponse& response = reply->message.read_session();
  if (contents != v1::CONTENTS_STATE) link.NoteParameters(response.step());
  TensorDecoder decoder(reply->payload->bytes());
  STEPWELL_ASSIGN_OR_RETURN(auto parameters, decoder.Next(response.parameters()));
  Reading reading{response.step(), Tensors(std::move(parameters), reply)};
  for (const v1::TensorState& state : response.state()) {
    STEPWELL_ASSIGN_OR_RETURN(auto slots, decoder.Next(state.slots()));
    reading.state[state.name()] = Tensors(std::move(slots), reply);
  }
  return reading;
}

}  // namespace

absl::StatusOr<Tensors> StepResult::updates() const {
  if (!repeated) return updates_;
  return Error(reason::kRepeatedStep,
               "this step had been applied before, so its updates are not given again; read the "
               "parameters instead");
}

Pipeline::Pipeline(std::shared_ptr<SessionLink> link)
    : link_(std::move(link)), lane_(link_->TakeLane()) {}

Pipeline::Pipeline(Pipeline&&) noexcept = default;

Pipeline::~Pipeline() {
  if (lane_ != nullptr && lane_->idle()) link_->GiveBack(std::move(lane_));
}

absl::Status Pipeline::Send(absl::Span<const TensorView> gradients,
                            const RemoteStepOptions& options) {
  return lane_->SendStep(gradients, options, nullptr);
}

absl::StatusOr<StepResult> Pipeline::Receive() {
  absl::StatusOr<StepResult> result = lane_->ReceiveStep();
  if (HasReason(result.status(), reason::kWriterForgotten)) link_->Describe().IgnoreError();
  return result;
}

Session::Session(std::shared_ptr<Connection> connection, const v1::Session& description)
    : link_(std::make_shared<SessionLink>(std::move(connection), description)) {}

const std::string& Session::id() const { return link_->id; }

absl::StatusOr<StepResult> Session::Step(absl::Span<const TensorView> gradients,
                                         const RemoteStepOptions& options) const {
  const Loan loan;
  return OnLane(*link_, [&](Lane& lane) -> absl::StatusOr<StepResult> {
    STEPWELL_RETURN_IF_ERROR(lane.SendStep(gradients, options, loan.owner()));
    return lane.ReceiveStep();
  });
}

absl::StatusOr<v1::Session> Session::Describe() const { return link_->Describe(); }

absl::StatusOr<Reading> Session::ReadParameters(const ReadOptions& options) const {
  return Read(*link_, options, v1::CONTENTS_PARAMETERS);
}

absl::StatusOr<Reading> Session::ReadState(const ReadOptions& options) const {
  return Read(*link_, options, v1::CONTENTS_STATE);
}

absl::StatusOr<uint64_t> Session::SetParameters(absl::Span<const TensorView> parameters,
                                                uint64_t expected_step,
                                                absl::Span<const StateView> state) const {
  v1::StreamRequest request;
  v1::SetParametersRequest& set = link_->Address(*request.mutable_set_parameters());
  set.set_expected_step(expected_step);
  STEPWELL_ASSIGN_OR_RETURN(ByteSpans payload,
                            Attach(parameters, *set.mutable_parameters(), link_->shapes));
  for (const StateView& view : state) {
    v1::TensorState& message = *set.add_state();
    message.set_name(std::string(view.name));
    message.set_steps(view.steps);
    for (const TensorView& slot : view.slots) {
      STEPWELL_RETURN_IF_ERROR(AttachOne(slot, view.name, link_->shapes, *message.add_slots()));
      payload.push_back(slot.bytes);
    }
  }
  const Loan loan;
  const auto attempt = [&](Lane& lane) {
    *set.mutable_write_id() = lane.NextWriteId();
    lane.Send(FrameWriter(request, payload, loan.owner()), Effect::kChanges);
    return lane.Receive();
  };
  STEPWELL_ASSIGN_OR_RETURN(const auto reply, OnLane(*link_, attempt));
  link_->NoteParameters(reply->message.set_parameters().step());
  return reply->message.set_parameters().step();
}

absl::Status Session::SetOptions(const OptimizerSpec& changes,
                                 std::optional<uint32_t> group) const {
  v1::SetOptionsRequest request;
  STEPWELL_ASSIGN_OR_RETURN(*request.mutable_optimizer(), ToProto(changes));
  if (group) request.set_group(*group);
  return ChangeOnce<v1::SetOptionsResponse>(*link_, "SetOptions", request);
}

absl::Status Session::ResetState(const std::vector<std::string>& names) const {
  v1::ResetStateRequest request;
  request.mutable_names()->Add(names.begin(), names.end());
  return ChangeOnce<v1::ResetStateResponse>(*link_, "ResetState", request);
}

absl::StatusOr<uint64_t> Session::Export(const std::filesystem::path& file) const {
  v1::StreamRequest request;
  link_->Address(*request.mutable_export_session());
  STEPWELL_ASSIGN_OR_RETURN(const auto reply, Ask(*link_, request));
  STEPWELL_RETURN_IF_ERROR(WriteFileAtomically(file, reply->payload->bytes()));
  return reply->message.export_session().step();
}

absl::StatusOr<Session> Session::Clone(const std::string& new_id) const {
  v1::CloneSessionRequest request;
  link_->Address(request).set_new_session_id(new_id);
  request.set_request_id(RandomName());
  STEPWELL_ASSIGN_OR_RETURN(
      const auto response,
      CallOnce<v1::CloneSessionResponse>(link_->connection, SessionMethod("CloneSession"), request,
                                         Effect::kChanges));
  return Session(link_->connection, response.session());
}

absl::Status Session::Delete() const {
  v1::DeleteSessionRequest request;
  const absl::Status status =
      CallOnce<v1::DeleteSessionResponse>(link_->connection, SessionMethod("DeleteSession"),
                                          link_->Address(request), Effect::kChanges)
          .status();
  return HasReason(status, reason::kSessionNotFound) ? absl::OkStatus() : status;
}

}  // namespace stepwell
