#include "tests/support/optimizers.h"
#include "tests/support/status_matchers.h"

namespace stepwell::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using Rows = std::vector<int64_t>;

TEST(SparseStep, SumsRepeatedRowsFirstAndLeavesTheOthers) {
  ASSERT_OK_AND_ASSIGN(Optimizer optimizer, Optimizer::Create({"adagrad", {{"lr", 0.1}}},
                                                              {{"w", std::vector<double>(5)}}));
  ASSERT_OK(optimizer.Step({TensorView("w", std::vector{1.0, 1.0}).WithRows(Rows{3, 3})}));
  EXPECT_THAT(optimizer.Values<double>("w"), ElementsAre(0, 0, 0, DoubleNear(-0.1, 1e-10), 0));
  EXPECT_THAT(SlotOf<double>(optimizer, "s"), ElementsAre(0, 0, 0, 4, 0));
}

TEST(SparseStep, SumsEachRowOfALongTableInTheOrderGiven) {
  std::vector<double> expected(70'000);
  ASSERT_OK_AND_ASSIGN(Optimizer optimizer,
                       Optimizer::Create({"sgd", {{"lr", 1.0}}}, {{"w", expected}}));
  const std::vector<double> gradient = RandomValues<double>(1000, 0);
  const Rows few = {65'537, 1, 256, 69'999, 257, 65'536, 0};
  Rows rows;
  for (const double value : gradient) {
    rows.push_back(few[rows.size() % few.size()]);
    expected[rows.back()] -= value;
  }
  ASSERT_OK(optimizer.Step({TensorView("w", gradient).WithRows(rows)}));
  EXPECT_TRUE(std::ranges::equal(optimizer.Values<double>("w"), expected));
}

TEST(SparseStep, GivesTouchedRowsTheBitsOfADenseStep) {
  for (const OptimizerSpec& spec : RuleVariants()) {
    for (const int64_t width : {1, 7, 2500}) {
      const Rows rows = {8, 0, 3};
      const std::vector<float> start = RandomValues<float>(9 * width, 0);
      Optimizer sparse = Optimizer::Create(spec, {{"w", start, Shape{9, width}}}).value();
      Optimizer dense = sparse.Clone();
      for (int step = 1; step < 4; ++step) {
        const std::vector<float> all = RandomValues<float>(9 * width, step);
        std::vector<float> some;
        for (const int64_t row : rows)
          some.insert(some.end(), all.begin() + row * width, all.begin() + (row + 1) * width);
        ASSERT_OK(sparse.Step({TensorView("w", some).WithRows(rows)}));
        ASSERT_OK(dense.Step({{"w", all}}));
      }
      for (int64_t i = 0; i < 9 * width; ++i) {
        const bool touched = std::ranges::count(rows, i / width) > 0;
        ASSERT_EQ(sparse.Values<float>("w")[i], touched ? dense.Values<float>("w")[i] : start[i])
            << spec.rule;
      }
    }
  }
}

TEST(SparseStep, IsRefusedWhole) {
  ASSERT_OK_AND_ASSIGN(Optimizer optimizer,
                       Optimizer::Create({"adam"}, {{"w", std::vector<float>(4)},
                                                    {"b", std::vector<float>(1), Shape{}}}));
  const std::string before = BitsOf(optimizer);
  const auto step = [&](const Rows& rows, const std::vector<float>& values,
                        const char* name = "w") {
    return optimizer.Step({TensorView(name, values).WithRows(rows)});
  };
  EXPECT_THAT(step({0, 4}, {1, 1}), Fails(reason::kRowOutOfRange, "\"w\" has no row 4"));
  EXPECT_THAT(step({-1}, {1}), Fails(reason::kRowOutOfRange, "no row -1"));
  EXPECT_THAT(step({0, 1}, {1}), Fails(reason::kShapeMismatch, "its rows take [2]"));
  EXPECT_THAT(step({3, 1}, {NAN, 1}), Fails(reason::kNotFinite, "element 0"));
  EXPECT_THAT(step({1, 1}, {3e38F, 3e38F}), Fails(reason::kOverflow, "repeated rows"));
  EXPECT_THAT(step({0, 2}, {1, 1e30F}), Fails(reason::kOverflow, "\"w\""));
  EXPECT_THAT(step({0}, {1}, "b"), Fails(reason::kInvalidTensor, "scalar"));
  EXPECT_EQ(BitsOf(optimizer), before);
  EXPECT_OK(step({}, {}));
}

TEST(SparseStep, RemembersHowLargeUntouchedRowsAre) {
  ASSERT_OK_AND_ASSIGN(Optimizer optimizer, Optimizer::Create({"sgd", {{"lr", 1.0}}},
                                                              {{"w", std::vector{3.4e38F, 0.0F}}}));
  ASSERT_OK(optimizer.Step({TensorView("w", std::vector{1.0F}).WithRows(Rows{1})}));
  EXPECT_THAT(optimizer.Step({TensorView("w", std::vector{-1e37F}).WithRows(Rows{0})}),
              Fails(reason::kOverflow, "\"w\""));
}

}  // namespace
}  // namespace stepwell::testing
