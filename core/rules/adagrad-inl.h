// AdaGrad (Duchi, Hazan and Singer 2011), in its diagonal form.

namespace stepwell::HWY_NAMESPACE {

struct AdaGrad {
  static constexpr RuleSpec kSpec = {
      .name = "adagrad",
      .lr = 0.01,
      .options = {{{"eps", OptionKind::kPositive, 1e-10},
                   {"lr_decay", OptionKind::kNonNegative},
                   {"initial_accumulator_value", OptionKind::kNonNegative}}},
      .slots = {{{.name = "s", .non_negative = true, .starts_at = "initial_accumulator_value"}}},
  };
  Step step;
  double eps;
  double lr_decay;
  double initial_accumulator_value;

  double rate = step.lr / (1 + static_cast<double>(step.t - 1) * lr_decay);

  template <class V>
  HWY_INLINE V operator()(V g, V& s) const {
    s = s + Square(g);
    return rate * (g / (Sqrt(s) + eps));
  }
};

}  // namespace stepwell::HWY_NAMESPACE
