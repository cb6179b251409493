#include <cmath>
#include <deque>

#include "tests/server/rpc/stub_fixture.h"

namespace stepwell::testing {
namespace {

std::string BytesOf(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// Of the 64 MiB, half is for sessions and requests.
class Payloads : public StubTest {
 protected:
  static constexpr size_t kSize = 1'100'000;

  Payloads() : StubTest({"--memory-limit", "64MiB"}) {
    EXPECT_OK(Create(absl::StrCat(
        "optimizer { sgd { lr: 1 } } generated { name: 'w' dtype: DTYPE_FLOAT32 shape: ", kSize,
        " }")));
  }

  static v1::StreamRequest StepHeader(const std::string& more = "") {
    return FromText<v1::StreamRequest>(
        absl::StrCat("payload_size: ", 4 * kSize, " step { session_id: 's' ", more,
                     " gradients { name: 'w' dtype: DTYPE_FLOAT32 shape: ", kSize, " } }"));
  }

  // In chunks that split floats.
  static void Upload(OpenStream& call, v1::StreamRequest message, const std::string& payload) {
    constexpr size_t kChunk = 700'001;
    for (size_t sent = 0; sent < payload.size(); sent += kChunk, message.Clear()) {
      message.set_chunk(payload.substr(sent, kChunk));
      call.stream->Write(message);
    }
  }

  static absl::StatusOr<v1::StreamResponse> Download(OpenStream& call) {
    v1::StreamResponse reply;
    if (!call.stream->Read(&reply)) return call.Finish();
    for (v1::StreamResponse more; reply.chunk().size() < reply.payload_size();) {
      if (!call.stream->Read(&more)) return call.Finish();
      reply.mutable_chunk()->append(more.chunk());
    }
    return reply;
  }

  absl::StatusOr<v1::StreamResponse> Exchange(const v1::StreamRequest& header,
                                              const std::string& payload) {
    OpenStream call(*stub_);
    Upload(call, header, payload);
    call.stream->WritesDone();
    return Download(call);
  }

  uint64_t StepCount() { return Call(&Stub::GetSession).value().session().step(); }
};

TEST_F(Payloads, CarryAStepPastTheMessageLimitOnceAndThroughAKill) {
  std::vector<float> gradient(kSize);
  std::vector<float> expected(kSize);
  for (size_t i = 0; i < kSize; ++i) expected[i] = -(gradient[i] = static_cast<float>(i + 1));
  for (const bool repeated : {false, true}) {
    ASSERT_OK_AND_ASSIGN(
        const auto reply,
        Exchange(StepHeader("write_id { writer: 'a' sequence: 1 }"), BytesOf(gradient)));
    EXPECT_EQ(reply.step().repeated(), repeated);
    EXPECT_TRUE(reply.chunk() == BytesOf(expected));
    Restart(SIGKILL);
  }
}

TEST_F(Payloads, AUnaryStepWhoseReplyCannotBeDeliveredIsNotApplied) {
  v1::StepRequest request = StepHeader().step();
  request.mutable_gradients(0)->set_data(BytesOf(std::vector<float>(kSize, 1)));
  EXPECT_THAT(Send(&Stub::Step, request), Fails(reason::kReplyTooLarge, "SessionService.Stream"));
  EXPECT_THAT(Read(), Fails(reason::kReplyTooLarge, "SessionService.Stream"));
  request.set_reply(v1::REPLY_NONE);
  EXPECT_THAT(Send(&Stub::Step, request), Replies("step: 1"));
}

TEST_F(Payloads, ThatAreWrongInTheirLastBytesChangeNothing) {
  std::vector<float> gradient(kSize, 1);
  const std::string good = BytesOf(gradient);
  gradient.back() = NAN;
  EXPECT_THAT(Exchange(StepHeader(), BytesOf(gradient)),
              Fails(reason::kNotFinite, "element 1099999"));
  EXPECT_THAT(Exchange(StepHeader(), good + "x"), Fails(reason::kInvalidRequest, "1 bytes more"));
  EXPECT_THAT(Exchange(StepHeader(), good.substr(1)),
              Fails(reason::kInvalidRequest, "ended inside a payload"));
  v1::StreamRequest longer = StepHeader();
  longer.set_payload_size(good.size() + 4);
  EXPECT_THAT(Exchange(longer, good + "four"), Fails(reason::kInvalidTensor, "its tensors take"));
  EXPECT_EQ(StepCount(), 0);
}

TEST_F(Payloads, ThatAreCutGiveTheirMemoryBack) {
  const std::string payload = BytesOf(std::vector<float>(kSize, 1));
  // Together, these would take three times the limit.
  for (int i = 0; i < 45; ++i) {
    OpenStream call(*stub_);
    Upload(call, StepHeader(), payload.substr(0, payload.size() / 2));
    call.context.TryCancel();
  }
  EXPECT_THAT(Exchange(StepHeader(), payload), Replies("step { step: 1 }"));
}

TEST_F(Payloads, AStalledWriterOrReaderHoldsUpNobody) {
  const std::string payload = BytesOf(std::vector<float>(kSize, 1));
  OpenStream writer(*stub_);
  Upload(writer, StepHeader(), payload.substr(0, 1000));
  OpenStream reader(*stub_);
  for (int i = 0; i < 9; ++i) {
    reader.stream->Write(
        FromText<v1::StreamRequest>("read_session { session_id: 's' encoding: ENCODING_PAYLOAD }"));
  }
  EXPECT_THAT(Exchange(StepHeader(), payload), Replies("step { step: 1 }"));
  writer.context.TryCancel();
  reader.context.TryCancel();
}

TEST_F(Payloads, AFailureDropsTheStepsSentBehindIt) {
  CreatePlain("session_id: 'small'");
  OpenStream call(*stub_);
  for (const char* values : {"1, 1", "1, nan", "1, 1"}) {
    call.stream->Write(FromText<v1::StreamRequest>(absl::StrCat(
        "step { session_id: 'small' gradients { name: 'w' values: [", values, "] } }")));
  }
  EXPECT_OK(Download(call));
  EXPECT_THAT(Download(call), Fails(reason::kNotFinite, "NaN"));
  EXPECT_THAT(Read("session_id: 'small'"), Replies("step: 1"));
}

TEST_F(Payloads, PastALimitAreRefusedBeforeAnythingIsAllocated) {
  v1::StreamRequest huge = StepHeader();
  huge.set_payload_size(UINT64_MAX);
  EXPECT_THAT(Exchange(huge, "x"), Fails(reason::kMemoryExhausted, "--memory-limit is 64.0 MiB"));
  const auto create = [&](const std::string& tensors) {
    return Create("session_id: 'big' optimizer { adam {} } " + tensors);
  };
  EXPECT_THAT(create("generated { name: 'w' dtype: DTYPE_FLOAT64 shape: 1000000000000 }"),
              Fails(reason::kMemoryExhausted, "the session needs"));
  EXPECT_THAT(create("parameters { values: 0 name: '" + std::string(1025, 'w') + "' }"),
              Fails(reason::kLimitExceeded, "1024"));
  std::string deep;
  for (int i = 0; i < 33; ++i) deep += " shape: 1";
  EXPECT_THAT(create("parameters { values: 0 name: 'w'" + deep + "}"),
              Fails(reason::kLimitExceeded, "33 dimensions"));
  std::string many;
  for (int i = 0; i < 20'001; ++i)
    absl::StrAppend(&many, "parameters { values: 0 name: '", i, "' }");
  EXPECT_THAT(create(many), Fails(reason::kLimitExceeded, "20000"));
}

TEST_F(Payloads, ASmallMessageThatWouldParseIntoAHugeOneIsRefused) {
  v1::StepRequest request;
  for (int i = 0; i <= 200'000; ++i) request.add_gradients();
  EXPECT_THAT(Send(&Stub::Step, request), Fails(reason::kLimitExceeded, "200000 messages"));
}

TEST_F(Payloads, OnTheirWayInDoNotCrowdOutTheirSession) {
  const std::string payload = BytesOf(std::vector<float>(kSize, 1));
  std::deque<OpenStream> calls;
  // The last has no room unless the session leaves memory.
  for (int i = 0; i < 7; ++i)
    Upload(calls.emplace_back(*stub_), StepHeader(), payload.substr(0, 1));
  EXPECT_THAT(Read("rows { key: 'w' value { indices: 0 } }"), Replies("parameters { values: 0 }"));
  for (OpenStream& call : calls) call.context.TryCancel();
}

TEST_F(Payloads, ASessionThatNearlyFillsMemoryLoadsAgain) {
  ASSERT_OK(
      Create("session_id: 'big' optimizer { sgd {} } generated { name: 'w' dtype: DTYPE_FLOAT32 "
             "shape: 7000000 }"));
  const std::string step =
      "session_id: 'big' gradients { name: 'w' values: 1 rows { indices: 0 } }";
  ASSERT_OK(Step(step));
  Restart(SIGTERM);
  EXPECT_THAT(Step(step), Replies("step: 2"));
}

TEST_F(Payloads, IdleSessionsMakeRoomForOthers) {
  for (const char* durability : {"DURABILITY_EVERY_STEP", "DURABILITY_CHECKPOINT"}) {
    const auto id = [&](int i) { return absl::StrCat("session_id: '", durability, i, "' "); };
    for (int i = 0; i < 8; ++i) {
      ASSERT_OK(Create(
          absl::StrCat(id(i), "optimizer { sgd { lr: 1 } } settings { durability: ", durability,
                       " } generated { name: 'w' dtype: DTYPE_FLOAT32 shape: 1500000 }")));
      ASSERT_OK(Step(id(i) + "gradients { name: 'w' values: 1 rows { indices: 0 } }"));
    }
    for (int i = 0; i < 8; ++i) {
      EXPECT_THAT(Read(id(i) + "rows { key: 'w' value { indices: 0 } }"),
                  Replies("step: 1 parameters { values: -1 }"));
    }
  }
}

}  // namespace
}  // namespace stepwell::testing
