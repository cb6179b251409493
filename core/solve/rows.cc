#include "core/solve/rows.h"

#include "core/formula/elementwise.h"
#include "core/solve/random.h"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"

namespace stepwell {

// An odd number of cache lines apart, so that the columns do not evict one another.
RowStore::RowStore(size_t columns, size_t capacity)
    : columns_(columns),
      stride_(PaddedRows(capacity) | kRowPadding),
      storage_(columns * stride_ * sizeof(double)) {}

Rows RowStore::First(size_t count) const {
  Rows rows{.count = count};
  for (size_t c = 0; c < columns_; ++c) rows.columns.push_back(column(c));
  return rows;
}

std::pair<RowStore, Rows> SampleOf(const Rows& rows, size_t count) {
  count = std::min(count, rows.count);
  // One from each stretch, at random: a fixed stride could keep time with a pattern in the rows.
  Random random;
  std::vector<size_t> chosen(count);
  for (size_t i = 0; i < count; ++i) {
    chosen[i] = i * rows.count / count + random.Below(rows.count / count);
  }
  RowStore store(rows.columns.size(), count);
  InParallel(rows.columns.size(), [&](size_t c) {
    std::ranges::transform(chosen, store.column(c), [&](size_t i) { return rows.columns[c][i]; });
  });
  Rows sample = store.First(count);
  return {std::move(store), std::move(sample)};
}

void InParallel(size_t count, absl::FunctionRef<void(size_t)> work) {
  if (count == 1) return work(0);
  // Isolated, or a waiting thread could take up another run, and be late for a cancellation.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, count, work, tbb::simple_partitioner()); });
}

}  // namespace stepwell
