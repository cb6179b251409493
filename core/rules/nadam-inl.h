// NAdam (Dozat 2016), with the momentum schedule that PyTorch uses.

namespace stepwell::HWY_NAMESPACE {

struct NAdam {
  static constexpr RuleSpec kSpec = {
      .name = "nadam",
      .lr = 0.002,
      .options = {{{"beta1", OptionKind::kFractionBelowOne, 0.9},
                   {"beta2", OptionKind::kFractionBelowOne, 0.999},
                   {"eps", OptionKind::kPositive, 1e-8},
                   {"momentum_decay", OptionKind::kNonNegative, 0.004}}},
      .slots = {{{.name = "velocity"}, {.name = "s", .non_negative = true}}},
  };
  Step step;
  double beta1;
  double beta2;
  double eps;
  double momentum_decay;

  double fade = portable::Pow(0.96, momentum_decay);
  double Mu(uint64_t t) const { return beta1 * (1 - 0.5 * Power(fade, t)); }

  // Of Mu(1) to Mu(t). It is only ever subtracted from 1, and soon too small to matter there.
  double MuProduct() const {
    constexpr double kNegligible = 0x1p-54;
    double product = Power(beta1, step.t) < kNegligible ? 0 : 1;
    for (uint64_t t = 1; t <= step.t && product >= kNegligible; ++t) product *= Mu(t);
    return product;
  }

  double product = MuProduct();
  double gradient_rate = step.lr * (1 - Mu(step.t)) / (1 - product);
  double velocity_rate = step.lr * Mu(step.t + 1) / (1 - product * Mu(step.t + 1));
  double root_correction = 1 / std::sqrt(1 - Power(beta2, step.t));

  template <class V>
  HWY_INLINE V operator()(V g, V& velocity, V& s) const {
    velocity = Average(beta1, velocity, g);
    s = Average(beta2, s, Square(g));
    return (gradient_rate * g + velocity_rate * velocity) / (root_correction * Sqrt(s) + eps);
  }
};

}  // namespace stepwell::HWY_NAMESPACE
