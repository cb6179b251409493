// Lion (Chen et al. 2023, Algorithm 2).

namespace stepwell::HWY_NAMESPACE {

struct Lion {
  static constexpr RuleSpec kSpec = {
      .name = "lion",
      .lr = 1e-4,
      .weight_decay = 0.001,
      .decouples_decay = true,
      .options = {{{"beta1", OptionKind::kFraction, 0.9}, {"beta2", OptionKind::kFraction, 0.99}}},
      .slots = {{{.name = "velocity"}}},
  };
  Step step;
  double beta1;
  double beta2;

  template <class V>
  HWY_INLINE V operator()(V g, V& velocity) const {
    const V direction = Sign(Average(beta1, velocity, g));
    velocity = Average(beta2, velocity, g);
    return step.lr * direction;
  }
};

}  // namespace stepwell::HWY_NAMESPACE
