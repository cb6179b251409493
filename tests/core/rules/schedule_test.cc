#include "core/rules/schedule.h"

#include <fstream>
#include <numbers>

#include "core/rules/portable_math.h"
#include "nlohmann/json.hpp"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace stepwell::testing {
namespace {

using ::testing::ElementsAre;

std::vector<double> RatesOf(const ScheduleSpec& spec, double lr,
                            const std::vector<double>& losses) {
  const Schedule schedule = Schedule::Resolve(spec).value();
  ScheduleProgress progress;
  std::vector<double> rates;
  for (const double loss : losses) {
    rates.push_back(schedule.Rate(lr, progress));
    ++progress.steps;
    schedule.Report(loss, lr, progress);
  }
  return rates;
}

TEST(Schedule, GivesTheRatesOfPyTorch) {
  const auto file =
      nlohmann::json::parse(std::ifstream(SourcePath("tests/core/rules/schedules.json")));
  ASSERT_FALSE(file["cases"].empty());
  for (const nlohmann::json& recorded : file["cases"]) {
    const nlohmann::json& given = recorded["schedule"];
    ScheduleSpec spec{given["kind"],
                      {},
                      given.value("boundaries", std::vector<uint64_t>()),
                      given.value("factors", std::vector<double>())};
    for (const auto& option : given.items()) {
      if (option.value().is_number()) spec.options[option.key()] = option.value();
    }
    EXPECT_THAT(RatesOf(spec, file["lr"], file["losses"]),
                ::testing::Pointwise(::testing::DoubleNear(1e-14),
                                     recorded["rates"].get<std::vector<double>>()))
        << given;
  }
}

TEST(Schedule, ReachesTheRateAtTheLastStepOfItsWarmUp) {
  const auto warming_for = [](double steps) {
    return RatesOf({"constant", {{"warmup_steps", steps}}}, 1, std::vector<double>(5));
  };
  EXPECT_THAT(warming_for(4), ElementsAre(0.25, 0.5, 0.75, 1, 1));
  EXPECT_THAT(warming_for(1), ElementsAre(1, 1, 1, 1, 1));
  EXPECT_THAT(warming_for(0), ElementsAre(1, 1, 1, 1, 1));
}

TEST(Schedule, StaysFiniteAndWithinTheRateHoweverShortOrLong) {
  const ScheduleSpec specs[] = {
      {"cosine", {{"steps", 1}, {"min_lr", 7}}},
      {"cosine_restarts", {{"steps", 1}, {"period_multiplier", 2}}},
      {"polynomial", {{"steps", 3}, {"power", 0.5}}},
      {"exponential", {{"gamma", 0}}},
      {"exponential", {{"gamma", 0.999}}},
      {"one_cycle", {{"steps", 1}, {"pct_start", 1}}},
      {"one_cycle", {{"steps", 1}, {"pct_start", 0}}},
      {"one_cycle", {{"steps", 10}, {"pct_start", 0.1}}},
  };
  for (const ScheduleSpec& spec : specs) {
    for (const uint64_t steps : {0ULL, 1ULL, 2ULL, 9ULL, 1000ULL, 1ULL << 50}) {
      const double rate = Schedule::Resolve(spec)->Rate(2, {.steps = steps});
      EXPECT_TRUE(rate >= 0 && rate <= 2) << spec.kind << " at " << steps << ": " << rate;
    }
  }
}

TEST(Schedule, RefusesTheImpossibleByName) {
  const auto refused = [](const char* text) { return Fails(reason::kInvalidOption, text); };
  EXPECT_THAT(Schedule::Resolve({"cosin"}), refused("did you mean \"cosine\""));
  EXPECT_THAT(Schedule::Resolve({"cosine"}), refused("cosine needs steps"));
  EXPECT_THAT(Schedule::Resolve({"cosine", {{"steps", 0}}}), refused("schedule.steps is 0"));
  EXPECT_THAT(Schedule::Resolve({"cosine", {{"steps", 1.5}}}), refused("whole number"));
  EXPECT_THAT(Schedule::Resolve({"linear", {{"steps", 9}, {"gamma", 1}}}),
              refused("no option \"gamma\""));
  EXPECT_THAT(Schedule::Resolve({"exponential", {{"gamma", 2}}}), refused("from 0 to 1"));
  EXPECT_THAT(Schedule::Resolve({"piecewise", {}, {1, 2}, {1}}), refused("a factor for each"));
  EXPECT_THAT(Schedule::Resolve({"piecewise", {}, {2, 2}, {1, 1}}), refused("must rise"));
  EXPECT_THAT(Schedule::Resolve({"piecewise", {}, {2}, {NAN}}), refused("schedule.factors"));
}

TEST(PortableMath, AgreesWithTheCLibrary) {
  for (int i = 1; i <= 1000; ++i) {
    const double x = i / 1000.0;
    EXPECT_NEAR(portable::CosPi(x), std::cos(std::numbers::pi * x), 1e-15);
    EXPECT_NEAR(portable::Log(x), std::log(x), 2e-15);
    EXPECT_NEAR(portable::Pow(x, 2.7) / std::pow(x, 2.7), 1, 2e-14);
  }
}

}  // namespace
}  // namespace stepwell::testing
