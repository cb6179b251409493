#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/optimizer/gradient_sum.h"
#include "server/sessions/cache.h"
#include "server/sessions/reply_tensors.h"

namespace stepwell::server {

// One worker's checked gradients. It lives in the worker's own request, so it is withdrawn when
// that ends. Only the holder of the session's turn may touch it.
struct Contribution {
  double weight() const { return request.has_weight() ? request.weight() : 1; }

  const v1::StepRequest& request;
  const std::vector<TensorView>& gradients;
  v1::Encoding encoding;
  uint64_t incarnation;
  std::stop_token cancelled;
  absl::Time deadline;
  Waiter waiter;
  // Set by whichever worker ends the round.
  std::optional<absl::StatusOr<StepReply>> outcome;
};

// The weighted mean of a round's gradients, as one step.
struct RoundStep {
  size_t bytes() const;
  void WritePayload(std::byte* payload) const;

  v1::StepRequest request;
  WriteIds contributors;
  std::vector<GradientSum> sums;
};

// The contributions that a session's next step has at one moment.
class Round {
 public:
  // Of the session's waiters, and `own`.
  Round(const std::list<Waiter*>& waiters, Contribution& own);

  // Checks that a newcomer agrees with the others.
  absl::Status Admit(const Contribution& newcomer) const;

  // In the order of the workers' names. A worker that has sent again appears twice.
  const std::vector<Contribution*>& contributions() const { return contributions_; }
  size_t workers() const { return distinct_.size(); }
  absl::Time deadline() const;

  absl::StatusOr<RoundStep> Mean(const Optimizer& optimizer) const;

 private:
  std::vector<Contribution*> contributions_;
  std::vector<const Contribution*> distinct_;
};

}  // namespace stepwell::server
