#include "tests/robustness/ledger/history.h"

#include "gmock/gmock.h"

namespace stepwell::testing {
namespace {

using ::testing::HasSubstr;

// Steps 0 and 1 at once, and then a read.
std::vector<Call> SoundHistory() {
  const auto reply = [](std::optional<size_t> slot, uint64_t started, std::vector<double> ledger) {
    const auto step = static_cast<uint64_t>(ledger[0] + ledger[1]);
    ledger.resize(kLedgerSlots);
    return Call{slot, "first", started, started + 5, Call::Outcome::kAnswered, step, ledger};
  };
  return {reply(0, 1, {1, 0}), reply(1, 2, {1, 1}), reply(std::nullopt, 10, {1, 1})};
}

class HistoryModel : public ::testing::Test {
 protected:
  std::vector<Call> history_ = SoundHistory();
  Call& read_ = history_[2];
};

TEST_F(HistoryModel, AcceptsASoundHistory) { EXPECT_EQ(FaultIn(history_, true), ""); }

TEST_F(HistoryModel, FindsAStepAppliedTwice) {
  read_.ledger[1] = 2;
  EXPECT_THAT(FaultIn(history_, true), HasSubstr("applied 2 times"));
}

TEST_F(HistoryModel, FindsARefusedStepThatWasApplied) {
  history_[1].outcome = Call::Outcome::kRefused;
  EXPECT_THAT(FaultIn(history_, true), HasSubstr("refused"));
}

TEST_F(HistoryModel, FindsAFork) {
  history_[1].ledger[0] = 0;
  history_[1].step = 1;
  EXPECT_THAT(FaultIn(history_, true), HasSubstr("forked"));
}

TEST_F(HistoryModel, LetsOnlyACheckpointSessionGoBackAndOnlyUnderANewIncarnation) {
  read_.ledger[1] = 0;
  read_.step = 1;
  EXPECT_THAT(FaultIn(history_, false), HasSubstr("lost"));
  read_.incarnation = "second";
  EXPECT_EQ(FaultIn(history_, false), "");
  EXPECT_THAT(FaultIn(history_, true), HasSubstr("incarnation"));
}

}  // namespace
}  // namespace stepwell::testing
