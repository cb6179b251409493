#include <chrono>
#include <future>
#include <random>

#include "tests/robustness/support/faulty_disk.h"
#include "tests/server/store/support/plain_store.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace stepwell::testing {
namespace {

TEST(Staging, LetsASmallCommitThroughBetweenTheParts) {
  const TemporaryFolder folder;
  std::unique_ptr<server::Store> store;
  std::future<absl::Status> small;
  bool small_ended_first = false;
  // Both of these syncs come while the large commit is being staged.
  const auto interleave = [&](const FaultyDisk& disk) {
    if (disk.syncs() == 20 && !small.valid()) small = Start(*store, Create("small", 1, {}));
    if (disk.syncs() != 30) return;
    small_ended_first = small.wait_for(std::chrono::seconds(10)) == std::future_status::ready;
  };
  const FaultyDisk disk(folder.path(), {.before_change = interleave});
  ASSERT_OK_AND_ASSIGN(store, server::OpenSqliteStore(disk.Options()));
  EXPECT_OK(Save(*store, Create("large", 1, {MakeRecord(1, 40 * disk.Options().part_bytes)})));
  store.reset();
  EXPECT_TRUE(small_ended_first);
}

TEST(Staging, ThatACrashCutShortIsReclaimed) {
  const TemporaryFolder folder;
  std::mt19937 random;
  FolderImage crashed;
  const auto crash = [&](const FaultyDisk& disk) {
    if (disk.syncs() == 200) crashed = disk.AfterPowerCut(FaultyDisk::Survivors::kAll, random);
  };
  const FaultyDisk disk(folder.path(), {.before_change = crash});
  ASSERT_OK_AND_ASSIGN(auto store, server::OpenSqliteStore(disk.Options()));
  ASSERT_OK(Save(*store, Create("a", 1, {MakeRecord(1, 10)})));
  Start(*store, Append("a", 1, {MakeRecord(2, 3'000'000)}));
  Start(*store, Create("b", 1, {MakeRecord(3, 3'000'000)}));
  store.reset();

  const TemporaryFolder left;
  WriteFolder(crashed, left.path());
  ASSERT_GT(FolderBytes(left.path()), 2'000'000);
  const FaultyDisk restarted(left.path());
  ASSERT_OK_AND_ASSIGN(store, server::OpenSqliteStore(restarted.Options()));
  EXPECT_TRUE(ShrinksTo(left.path(), 900'000));
  EXPECT_EQ(ReadStore(*store).value(), (PlainStore{{"a", {1, "summary 1", {MakeRecord(1, 10)}}}}));
  store.reset();
}

}  // namespace
}  // namespace stepwell::testing
