// Whole fits on data that is already in memory. Each time is that of one call of Solve, with its
// checks of the data and the loss before and after. The arguments are rows and columns.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "core/solve/solve.h"
#include "core/tensor/buffer.h"

namespace stepwell {
namespace {

// Normal features, a noisy linear `target` and its sign as `label`; a noisy `decay` over `time`.
class Data {
 public:
  Data(size_t rows, size_t features) : rows_(rows) {
    std::mt19937_64 random(rows);
    std::normal_distribution<double> normal;
    const std::span<double> target = Add("target");
    std::ranges::generate(target, [&] { return normal(random); });
    for (size_t c = 0; c < features; ++c) {
      features_.push_back(absl::StrCat("x", c));
      const std::span<double> feature = Add(features_.back());
      const double weight = normal(random);
      for (size_t i = 0; i < rows; ++i) target[i] += weight * (feature[i] = normal(random));
    }
    std::ranges::transform(target, Add("label").begin(), [](double y) { return y > 0 ? 1 : 0; });
    const std::span<double> time = Add("time");
    std::ranges::generate(time, [&] { return std::uniform_real_distribution(0.0, 4.0)(random); });
    std::ranges::transform(time, Add("decay").begin(), [&](double t) {
      return 2.5 * std::exp(-1.3 * t) + 0.5 + 0.1 * normal(random);
    });
  }

  static const Data& For(const benchmark::State& state) {
    static std::unique_ptr<Data> latest;
    const auto rows = static_cast<size_t>(state.range(0));
    const auto features = static_cast<size_t>(state.range(1));
    if (!latest || latest->rows_ != rows || latest->features_.size() != features) {
      latest.reset();
      latest = std::make_unique<Data>(rows, features);
    }
    return *latest;
  }

  // A dot stands for the features alone.
  Formula Model(const std::string& text) const {
    Vocabulary vocabulary{.columns = {"time", "decay"}};
    if (text.ends_with('.')) {
      vocabulary.columns = features_;
      vocabulary.columns.push_back(text.substr(0, text.find(' ')));
    }
    return Formula::Model(text, vocabulary).value();
  }

  const TableView& table() const { return table_; }

 private:
  std::span<double> Add(std::string name) {
    const std::span<double> values = storage_.emplace_back(rows_ * sizeof(double)).as<double>();
    table_.push_back({std::move(name), values});
    return values;
  }

  size_t rows_;
  std::vector<Buffer> storage_;
  std::vector<std::string> features_;
  TableView table_;
};

struct Job {
  std::string name;
  std::string formula;
  RunOptions options;
  int64_t steps_timed = 1;  // The time is divided by this.
};

RunOptions Sgd(std::optional<int64_t> batch, Sampling sampling, int64_t epochs = 1) {
  return {.optimizer = OptimizerSpec{"sgd", {{"lr", batch == 1 ? 0.005 : 0.01}}},
          .batch_size = batch,
          .sampling = sampling,
          .epochs = epochs};
}

// The most memory that this process has held since the last call, in MB.
double TakePeakMemory() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kibibytes = 0;
  status >> kibibytes;
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  return kibibytes * 1024 / 1e6;
}

void TimeFit(benchmark::State& state, const Job& job) {
  const Data& data = Data::For(state);
  const Formula model = data.Model(job.formula);
  Summary summary;
  TakePeakMemory();
  const double memory_before = TakePeakMemory();
  while (state.KeepRunningBatch(job.steps_timed)) {
    summary = Solve(model, data.table(), job.options).value();
  }
  if (!summary.succeeded) state.SkipWithError(summary.message.c_str());
  state.counters["extra_MB"] = TakePeakMemory() - memory_before;
  state.counters["estimate_MB"] =
      static_cast<double>(EstimateMemory(model, summary.rows, job.options)) / 1e6;
  state.counters["loss"] = summary.loss;
  state.counters["steps"] = static_cast<double>(summary.steps);
}

// The longest wait, after cancelling at several moments of a run.
void TimeCancellation(benchmark::State& state, const Job& job) {
  using Clock = std::chrono::steady_clock;
  const Data& data = Data::For(state);
  const Formula model = data.Model(job.formula);
  while (state.KeepRunning()) {
    std::chrono::duration<double> longest{};
    for (int milliseconds = 1; milliseconds < 2000; milliseconds *= 2) {
      const Clock::time_point moment = Clock::now() + std::chrono::milliseconds(milliseconds);
      const Observer observer{.cancelled = [&] { return Clock::now() >= moment; }};
      benchmark::DoNotOptimize(Solve(model, data.table(), job.options, observer));
      if (Clock::now() < moment) break;
      longest = std::max<std::chrono::duration<double>>(longest, Clock::now() - moment);
    }
    state.SetIterationTime(longest.count());
  }
}

void Register() {
  const std::vector<Job> jobs = {
      {"shuffled_sgd_epoch", "target ~ .", Sgd(1, Sampling::kShuffle)},
      {"shuffled_epoch_of_32", "target ~ .", Sgd(32, Sampling::kShuffle)},
      {"epoch_of_32_in_order", "target ~ .", Sgd(32, Sampling::kInOrder)},
      {"full_batch_step", "target ~ .", Sgd(std::nullopt, Sampling::kInOrder, 20), 20},
      {"least_squares", "target ~ .", {}},
      {"logistic", "label ~ .", {.loss = Loss::kLogistic}},
      {"huber", "target ~ .", {.loss = Loss::kHuber}},
      {"curve", "decay ~ a*exp(-b*time) + c", {}}};
  const auto add = [](const std::string& name, auto time, const Job& job, int64_t rows,
                      int64_t features) {
    return benchmark::RegisterBenchmark(name.c_str(), time, job)
        ->Args({rows, features})
        ->Unit(benchmark::kMillisecond);
  };
  for (const int64_t rows : {1000, 100'000, 1'000'000, 10'000'000}) {
    for (const Job& job : jobs) add(job.name, TimeFit, job, rows, 32)->UseRealTime();
  }
  for (const Job& job : jobs) {
    add("cancel_" + job.name, TimeCancellation, job, 10'000'000, 32)
        ->UseManualTime()
        ->Iterations(1);
  }
  const Job least_squares{.formula = "target ~ ."};
  for (const int64_t features : {500, 2000, 4000}) {
    add("wide_least_squares", TimeFit, least_squares, 8000, features)->UseRealTime();
    add("cancel_wide_least_squares", TimeCancellation, least_squares, 8000, features)
        ->UseManualTime()
        ->Iterations(1);
  }
}

}  // namespace
}  // namespace stepwell

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  stepwell::Register();
  benchmark::RunSpecifiedBenchmarks();
}
