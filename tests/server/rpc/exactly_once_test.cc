#include <future>

#include "absl/time/clock.h"
#include "tests/server/rpc/stub_fixture.h"

namespace stepwell::testing {
namespace {

class ExactlyOnce : public StubTest {
 protected:
  auto StepAs(const std::string& write_id, const std::string& more = "") {
    return Step("gradients { name: 'w' values: [1, 1] } write_id {" + write_id + "} " + more);
  }
};

TEST_F(ExactlyOnce, ARetryStepsOnceInTurnAtOnceAndAcrossARestart) {
  CreatePlain();
  const auto attempt = [&] { return StepAs("writer: 'a' sequence: 1").value().repeated(); };
  auto racing = std::async(std::launch::async, attempt);
  const bool repeated = attempt();
  EXPECT_NE(repeated, racing.get());
  EXPECT_TRUE(attempt());
  Restart(SIGKILL);
  EXPECT_THAT(StepAs("writer: 'a' sequence: 1"),
              Replies("repeated: true step: 1 parameters { values: [-1, -1] }"));
  EXPECT_TRUE(StepAs("writer: 'a' sequence: 1", "reply: REPLY_UPDATES").value().updates().empty());
}

TEST_F(ExactlyOnce, AGapIsRefusedAndARefusalUsesNoNumber) {
  CreatePlain();
  EXPECT_THAT(StepAs("writer: 'a' sequence: 2"), Fails(reason::kSequenceGap, "its next is 1"));
  EXPECT_THAT(StepAs("writer: 'a'"), Fails(reason::kInvalidRequest, "sequence"));
  EXPECT_FALSE(StepAs("writer: 'a' sequence: 1", "lr: -1").ok());
  EXPECT_THAT(StepAs("writer: 'a' sequence: 1"), Replies("step: 1"));
}

TEST_F(ExactlyOnce, AForgottenWritersLateRetryIsRefused) {
  CreatePlain("settings { remember_writers_seconds: 0.001 }");
  ASSERT_OK(StepAs("writer: 'a' sequence: 1 known_step: 0"));
  absl::SleepFor(absl::Milliseconds(2));
  // Writers are forgotten when a snapshot is taken.
  for (int i = 0; i < 30; ++i) ASSERT_OK(StepAs(""));
  Restart(SIGKILL);
  EXPECT_THAT(StepAs("writer: 'a' sequence: 1 known_step: 0"),
              Fails(reason::kWriterForgotten, "too old"));
  EXPECT_THAT(StepAs("writer: 'b' sequence: 1 known_step: 31"), Replies("step: 32"));
}

TEST_F(ExactlyOnce, AStaleGradientIsRefusedButItsRepeatIsRecognised) {
  CreatePlain("settings { max_staleness: 1 }");
  EXPECT_THAT(StepAs(""), Fails(reason::kInvalidRequest, "based_on_step is missing"));
  EXPECT_THAT(StepAs("", "based_on_step: 1"), Fails(reason::kInvalidRequest, "only at step 0"));
  EXPECT_THAT(StepAs("writer: 'a' sequence: 1", "based_on_step: 0"), Replies("staleness: 0"));
  EXPECT_THAT(StepAs("", "based_on_step: 0"), Replies("staleness: 1"));
  EXPECT_THAT(StepAs("", "based_on_step: 0"), Fails(reason::kStaleGradient, "at step 2"));
  EXPECT_THAT(StepAs("writer: 'a' sequence: 1", "based_on_step: 0"), Replies("repeated: true"));
}

TEST_F(ExactlyOnce, ACheckpointSessionKeepsItsIncarnationOnlyIfNothingCanBeLost) {
  CreatePlain("settings { durability: DURABILITY_CHECKPOINT }");
  const std::string known =
      "incarnation: '" + Call(&Stub::GetSession)->session().incarnation() + "'";
  ASSERT_OK(StepAs("writer: 'a' sequence: 1", known));
  Restart(SIGTERM);
  EXPECT_THAT(StepAs("writer: 'a' sequence: 2", known), Replies("step: 2"));
  Restart(SIGKILL);
  EXPECT_THAT(StepAs("writer: 'a' sequence: 3", known),
              Fails(reason::kIncarnationChanged, "checkpoint"));
}

TEST_F(ExactlyOnce, ASessionThatWentBackGetsOneNewIncarnationWhateverIsCommittedNext) {
  ASSERT_OK(
      Create("optimizer { rmsprop {} } parameters { name: 'w' values: [0, 0] } "
             "settings { durability: DURABILITY_CHECKPOINT }"));
  ASSERT_OK(StepAs(""));
  Restart(SIGKILL);
  const std::string known =
      "incarnation: '" + Call(&Stub::GetSession)->session().incarnation() + "'";
  ASSERT_OK(Call(&Stub::SetOptions, "optimizer { rmsprop { momentum: 0.5 } }"));
  Restart(SIGKILL);
  EXPECT_OK(StepAs("", known));
}

TEST_F(ExactlyOnce, ACheckpointOfSparseStepsReplaysToTheSameBits) {
  ASSERT_OK(
      Create("optimizer { adam {} } settings { durability: DURABILITY_CHECKPOINT } "
             "generated { name: 'w' dtype: DTYPE_FLOAT32 shape: [9999] normal { stddev: 1 } }"));
  // Few enough steps to be logged, and then so many that a snapshot is smaller.
  for (const int steps : {3, 100, 3}) {
    for (int i = 0; i < steps; ++i)
      ASSERT_OK(Step(
          absl::StrCat("gradients { name: 'w' values: [1, 2] rows { indices: [5, ", i, "] } }")));
    const std::string before = Everything();
    Restart(SIGTERM);
    EXPECT_TRUE(Everything() == before) << steps;
  }
}

TEST_F(ExactlyOnce, OnlyASessionThatAsksToExpiresAndItDoes) {
  CreatePlain("session_id: 'lasting'");
  CreatePlain("settings { expire_after_seconds: 0.05 }");
  EXPECT_THAT(Read("after_step: 0"), Fails(reason::kSessionNotFound, "\"s\""));
  EXPECT_OK(Read("session_id: 'lasting'"));
}

}  // namespace
}  // namespace stepwell::testing
