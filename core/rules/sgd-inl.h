// Gradient descent (Cauchy 1847; Robbins and Monro 1951).

namespace stepwell::HWY_NAMESPACE {

struct Sgd {
  static constexpr RuleSpec kSpec = {.name = "sgd", .lr = 0.001};
  Step step;

  template <class V>
  HWY_INLINE V operator()(V g) const {
    return step.lr * g;
  }
};

}  // namespace stepwell::HWY_NAMESPACE
