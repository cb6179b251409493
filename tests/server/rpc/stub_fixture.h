#pragma once

#include <memory>
#include <string>

#include "google/protobuf/text_format.h"
#include "google/protobuf/util/message_differencer.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "stepwell/v1/session_service.grpc.pb.h"
#include "tests/support/server_process.h"
#include "tests/support/status_matchers.h"

namespace stepwell::testing {

template <class Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// Matches a successful reply that has at least these fields.
MATCHER_P(Replies, text, "replies with " + std::string(text)) {
  if (!arg.ok()) return *result_listener << arg.status(), false;
  *result_listener << arg->ShortDebugString().substr(0, 2000);
  google::protobuf::util::MessageDifferencer differencer;
  differencer.set_scope(google::protobuf::util::MessageDifferencer::PARTIAL);
  return differencer.Compare(FromText<std::decay_t<decltype(*arg)>>(text), *arg);
}

inline absl::Status WithReason(const grpc::Status& status, const grpc::ClientContext& context) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const auto reason = context.GetServerTrailingMetadata().find("stepwell-reason");
  if (reason == context.GetServerTrailingMetadata().end()) return {code, status.error_message()};
  return MakeError({code, {reason->second.data(), reason->second.size()}}, status.error_message());
}

// A real server, reached through the generated stub with gRPC's default settings.
class StubTest : public ::testing::Test {
 protected:
  using Stub = v1::SessionService::Stub;

  struct OpenStream {
    explicit OpenStream(Stub& stub) : stream(stub.Stream(&context)) {}
    absl::Status Finish() { return WithReason(stream->Finish(), context); }

    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream;
  };

  explicit StubTest(std::vector<std::string> flags = {}) : server_(std::move(flags)) { Connect(); }

  void Connect() {
    grpc::ChannelArguments own_connection;
    own_connection.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    channel_ = grpc::CreateCustomChannel(server_.address(), grpc::InsecureChannelCredentials(),
                                         own_connection);
    stub_ = v1::SessionService::NewStub(channel_);
  }

  void Restart(int signal) {
    server_.Stop(signal);
    ASSERT_OK(server_.Start());
    Connect();
  }

  template <class Request, class Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  template <class Request, class Response>
  absl::StatusOr<Response> Send(Method<Request, Response> method, const Request& request) {
    grpc::ClientContext context;
    Response response;
    STEPWELL_RETURN_IF_ERROR(WithReason(((*stub_).*method)(&context, request, &response), context));
    return response;
  }

  // On the session "s", unless the request names another.
  template <class Request, class Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const std::string& text = "") {
    auto request = FromText<Request>(text);
    if (request.session_id().empty()) request.set_session_id("s");
    return Send(method, request);
  }

  auto Create(const std::string& text) { return Call(&Stub::CreateSession, text); }
  auto Step(const std::string& text) { return Call(&Stub::Step, text); }
  auto Read(const std::string& text = "") { return Call(&Stub::ReadSession, text); }
  std::string Everything() { return Read("contents: CONTENTS_ALL").value().SerializeAsString(); }

  // Steps subtract the gradient from "w", which starts as two zeros.
  void CreatePlain(const std::string& more = "") {
    ASSERT_OK(
        Create("optimizer { sgd { lr: 1 } } parameters { name: 'w' values: [0, 0] } " + more));
  }

  ServerProcess server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace stepwell::testing
