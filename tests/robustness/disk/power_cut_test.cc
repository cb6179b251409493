#include <array>
#include <atomic>
#include <random>
#include <string>
#include <vector>

#include "tests/robustness/disk/workload.h"
#include "tests/robustness/support/effort.h"
#include "tests/robustness/support/faulty_disk.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace stepwell::testing {
namespace {

using Survivors = FaultyDisk::Survivors;

struct PowerCuts {
  int count = 0;
  std::vector<std::string> failures;
};

// Checks what a power cut would leave before each write and sync, from creation to closing.
PowerCuts CutPowerEverywhere(size_t rounds, Survivors survivors, bool ignores_syncs) {
  const Workload workload(rounds);
  std::atomic<size_t> acknowledged = 0;
  std::mt19937 random(TestSeed());
  PowerCuts cuts;
  const auto cut = [&](const FaultyDisk& disk) {
    const size_t promised = acknowledged;
    FolderImage image = disk.AfterPowerCut(survivors, random);
    // Without the count, only the comparison with what was acknowledged can notice a loss.
    if (++cuts.count % 2 == 0) image.erase("commit-count");
    const TemporaryFolder left;
    WriteFolder(image, left.path());
    const ::testing::AssertionResult survived = workload.Survived(left.path(), promised);
    if (!survived) cuts.failures.emplace_back(survived.message());
  };
  const TemporaryFolder folder;
  const FaultyDisk disk(folder.path(), {.ignores_syncs = ignores_syncs, .before_change = cut});
  workload.Run(*server::OpenSqliteStore(disk.Options()).value(), acknowledged);
  cut(disk);
  return cuts;
}

class PowerCut : public ::testing::TestWithParam<Survivors> {};

TEST_P(PowerCut, AtAnyPointLosesNoAcknowledgedCommitAndLeavesNoHalfOfOne) {
  const PowerCuts cuts = CutPowerEverywhere(ShortOrLong(7, 60), GetParam(), false);
  EXPECT_GT(cuts.count, 100);
  EXPECT_THAT(cuts.failures, ::testing::IsEmpty());
  RecordProperty("cuts", cuts.count);
}

INSTANTIATE_TEST_SUITE_P(Sectors, PowerCut,
                         ::testing::Values(Survivors::kNone, Survivors::kHalf, Survivors::kMost,
                                           Survivors::kAll),
                         ([](const auto& info) {
                           return std::array{"None", "Half", "Most", "All"}[info.index];
                         }));

TEST(PowerCutHarness, CatchesAStoreThatDoesNotSync) {
  const PowerCuts cuts = CutPowerEverywhere(3, Survivors::kNone, true);
  EXPECT_THAT(cuts.failures, ::testing::Contains(::testing::HasSubstr("has lost")));
  EXPECT_THAT(cuts.failures, ::testing::Contains(::testing::HasSubstr("after 2 rounds, large is")));
}

TEST(PowerCutAfterAKill, KeepsWhatTheRestartedStoreHasShown) {
  const TemporaryFolder folder;
  std::mt19937 random(TestSeed());
  FolderImage synced;
  FolderImage written;
  FaultyDisk first(folder.path(), {.before_change = [&](const FaultyDisk& disk) {
                     synced = disk.AfterPowerCut(Survivors::kNone, random);
                     written = disk.AfterPowerCut(Survivors::kAll, random);
                   }});
  ASSERT_OK_AND_ASSIGN(const auto killed, server::OpenSqliteStore(first.Options()));
  ASSERT_OK(Save(*killed, Create("a", 1, {})));

  // The kill came just before the commit's sync, so only the kernel's cache holds it.
  const TemporaryFolder restarted;
  WriteFolder(synced, restarted.path());
  FaultyDisk second(restarted.path());
  second.WriteWithoutSync(written);
  ASSERT_OK_AND_ASSIGN(const auto shown, server::OpenSqliteStore(second.Options()));
  ASSERT_OK(ReadSession(*shown, "a"));

  const TemporaryFolder left;
  WriteFolder(second.AfterPowerCut(Survivors::kNone, random), left.path());
  ASSERT_OK_AND_ASSIGN(const auto store, server::OpenSqliteStore({.folder = left.path()}));
  EXPECT_OK(ReadSession(*store, "a"));
}

}  // namespace
}  // namespace stepwell::testing
