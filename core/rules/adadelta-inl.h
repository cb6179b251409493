// AdaDelta (Zeiler 2012, Algorithm 1).

namespace stepwell::HWY_NAMESPACE {

struct AdaDelta {
  static constexpr RuleSpec kSpec = {
      .name = "adadelta",
      .lr = 1,
      .options = {{{"rho", OptionKind::kFraction, 0.9}, {"eps", OptionKind::kPositive, 1e-6}}},
      .slots = {{{.name = "s", .non_negative = true}, {.name = "delta", .non_negative = true}}},
  };
  Step step;
  double rho;
  double eps;

  template <class V>
  HWY_INLINE V operator()(V g, V& s, V& delta) const {
    s = Average(rho, s, Square(g));
    const V dx = Sqrt((delta + eps) / (s + eps)) * g;
    delta = Average(rho, delta, Square(dx));
    return step.lr * dx;
  }
};

}  // namespace stepwell::HWY_NAMESPACE
