// AdaMax (Kingma and Ba 2015, Algorithm 2).

namespace stepwell::HWY_NAMESPACE {

struct AdaMax {
  static constexpr RuleSpec kSpec = {
      .name = "adamax",
      .lr = 0.002,
      .options = {{{"beta1", OptionKind::kFractionBelowOne, 0.9},
                   {"beta2", OptionKind::kFractionBelowOne, 0.999},
                   {"eps", OptionKind::kPositive, 1e-8}}},
      .slots = {{{.name = "velocity"}, {.name = "s", .non_negative = true}}},
  };
  Step step;
  double beta1;
  double beta2;
  double eps;

  double rate = step.lr / (1 - Power(beta1, step.t));

  template <class V>
  HWY_INLINE V operator()(V g, V& velocity, V& s) const {
    velocity = Average(beta1, velocity, g);
    s = Max(beta2 * s, Abs(g) + eps);
    return rate * (velocity / s);
  }
};

}  // namespace stepwell::HWY_NAMESPACE
