#pragma once

#include <cstddef>
#include <span>

#include "core/kernels/flush_subnormals.h"
#include "core/kernels/kernels.h"
#include "core/optimizer/parameter.h"
#include "core/rules/settings.h"

namespace stepwell {

// Optimizes one float64 vector in a tight loop, with the same bits as Optimizer. It checks nothing:
// the caller watches for divergence.
class VectorOptimizer {
 public:
  VectorOptimizer(const Settings& settings, std::span<const double> start);

  void Step(std::span<const double> gradient, const FlushSubnormals& held) {
    const double lr = settings_.schedule().Rate(settings_.lr(), progress_);
    ++progress_.steps;
    elements_.gradient = std::as_bytes(gradient).data();
    Update({.settings = &settings_, .step = {lr, ++vector_.steps}, .dtype = DType::kFloat64},
           elements_, held);
  }

  // For a "plateau" schedule.
  void ReportLoss(double loss) { settings_.schedule().Report(loss, settings_.lr(), progress_); }

  std::span<double> parameters() const { return vector_.values.as<double>(); }
  // In the order of the rule's slots. Empty if it is not kept.
  std::span<double> slot(size_t index) const { return vector_.slots[index].as<double>(); }

 private:
  Settings settings_;
  ScheduleProgress progress_;
  Parameter vector_;
  Elements elements_;
};

}  // namespace stepwell
