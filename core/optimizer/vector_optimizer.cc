#include "core/optimizer/vector_optimizer.h"

namespace stepwell {

VectorOptimizer::VectorOptimizer(const Settings& settings, std::span<const double> start)
    : settings_(settings), vector_{{}, Buffer::CopyOf(std::as_bytes(start))} {
  vector_.ResetState(settings);
  elements_ = vector_.Slice(0, start.size());
}

}  // namespace stepwell
