#include "server/memory/budget.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace stepwell::server {
namespace {

constexpr absl::Duration kLongestWait = absl::Seconds(2);
constexpr absl::Duration kSpareLife = absl::Seconds(1);
// While a large request waits, gRPC goes on receiving it. So only a few may wait.
constexpr size_t kLargeRequest = size_t{1} << 20;
constexpr size_t kBufferedWhileWaiting = size_t{8} << 20;
// Below this, malloc reuses memory by itself.
constexpr size_t kLeastSpare = size_t{2} << 20;

size_t CapacityOf(size_t limit) {
  return limit - std::min(MemoryBudget::Uncounted(limit), limit / 2);
}

std::string Mebibytes(size_t bytes) {
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

MemoryBudget::MemoryBudget(size_t limit, Executor& executor)
    : limit_(limit),
      capacity_(CapacityOf(limit)),
      executor_(executor),
      spare_sweeper_(kSpareLife / 2, [this] { DropSpares(absl::Now() - kSpareLife); }) {}

Task<absl::StatusOr<Reservation>> MemoryBudget::Reserve(size_t bytes, absl::string_view what) {
  const size_t large = bytes >= kLargeRequest ? 1 : 0;
  for (absl::Duration waited; !ClaimByReclaiming(bytes);) {
    const bool crowded = large * large_waiters_ >= Uncounted(limit_) / kBufferedWhileWaiting;
    if (bytes > capacity_ || waited > kLongestWait || crowded) co_return Exhausted(bytes, what);
    const absl::Duration pause = absl::Milliseconds(1) + waited / 16;
    large_waiters_ += large;
    co_await executor_.Enter(pause);
    large_waiters_ -= large;
    waited += pause;
  }
  co_return Reservation(&used_, bytes);
}

absl::StatusOr<Reservation> MemoryBudget::ReserveNow(size_t bytes, absl::string_view what) {
  if (!ClaimByReclaiming(bytes)) return Exhausted(bytes, what);
  return Reservation(&used_, bytes);
}

Task<absl::Status> MemoryBudget::Resize(Reservation& reservation, size_t bytes,
                                        absl::string_view what) {
  reservation.ShrinkTo(bytes);
  STEPWELL_CO_ASSIGN_OR_RETURN(Reservation more,
                               co_await Reserve(bytes - reservation.bytes(), what));
  reservation.Absorb(std::move(more));
  co_return absl::OkStatus();
}

Task<absl::StatusOr<Payload>> MemoryBudget::Allocate(size_t bytes, absl::string_view what) {
  if (bytes == 0) co_return Payload();
  std::unique_ptr<Block> block = TakeSpare(bytes);
  if (block == nullptr) {
    STEPWELL_CO_ASSIGN_OR_RETURN(Reservation reservation, co_await Reserve(bytes, what));
    block = std::make_unique<Block>();
    block->reservation = std::move(reservation);
    block->buffer = Buffer(bytes);
  }
  Payload payload;
  payload.bytes = block->buffer.bytes();
  payload.owner = std::shared_ptr<Block>(
      block.release(), [this](Block* freed) { KeepSpare(std::unique_ptr<Block>(freed)); });
  co_return payload;
}

void MemoryBudget::Confine(size_t capacity) {
  capacity_ = capacity;
  if (const size_t used = used_; used > capacity && reclaim_) reclaim_(used - capacity);
}

absl::Status MemoryBudget::Exhausted(size_t bytes, absl::string_view what) const {
  return Error(reason::kMemoryExhausted, what, " needs ", Mebibytes(bytes), ", but ",
               Mebibytes(used_), " of ", Mebibytes(capacity_), " are in use (",
               capacity_ < CapacityOf(limit_) ? "this namespace's share; " : "",
               "the server's --memory-limit is ", Mebibytes(limit_), ")");
}

bool MemoryBudget::ClaimByReclaiming(size_t bytes) {
  if (TryClaim(bytes)) return true;
  const size_t capacity = capacity_;
  if (bytes > capacity) return false;
  DropSpares(absl::InfiniteFuture());
  if (const size_t wanted = used_ + bytes; wanted > capacity && reclaim_)
    reclaim_(wanted - capacity);
  return TryClaim(bytes);
}

bool MemoryBudget::TryClaim(size_t bytes) {
  size_t used = used_;
  const size_t capacity = capacity_;
  while (bytes <= capacity - std::min(used, capacity)) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

std::unique_ptr<MemoryBudget::Block> MemoryBudget::TakeSpare(size_t bytes) {
  if (bytes < kLeastSpare) return nullptr;
  const std::lock_guard lock(spares_mutex_);
  const auto spare =
      std::ranges::find(spares_, bytes, [](const auto& block) { return block->buffer.size(); });
  if (spare == spares_.end()) return nullptr;
  std::unique_ptr<Block> block = std::move(*spare);
  spares_.erase(spare);
  return block;
}

void MemoryBudget::KeepSpare(std::unique_ptr<Block> block) {
  if (block->buffer.size() < kLeastSpare) return;
  block->freed_at = absl::Now();
  const std::lock_guard lock(spares_mutex_);
  spares_.push_front(std::move(block));
}

void MemoryBudget::DropSpares(absl::Time freed_before) {
  std::list<std::unique_ptr<Block>> dropped;
  const std::lock_guard lock(spares_mutex_);
  const auto first_old = std::ranges::find_if(
      spares_, [&](const auto& block) { return block->freed_at < freed_before; });
  dropped.splice(dropped.end(), spares_, first_old, spares_.end());
}

}  // namespace stepwell::server
