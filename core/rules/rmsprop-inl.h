// RMSProp (Tieleman and Hinton 2012), and its centered form (Graves 2013).

namespace stepwell::HWY_NAMESPACE {

struct RmsProp {
  static constexpr RuleSpec kSpec = {
      .name = "rmsprop",
      .lr = 0.01,
      .options = {{{"alpha", OptionKind::kFraction, 0.99},
                   {"eps", OptionKind::kPositive, 1e-8},
                   {"momentum", OptionKind::kFraction},
                   {"centered", OptionKind::kSwitch},
                   {"eps_in_sqrt", OptionKind::kSwitch}}},
      .slots = {{{.name = "s", .non_negative = true},
                 {.name = "velocity", .kept_if = "momentum"},
                 {.name = "mean", .kept_if = "centered"}}},
  };
  Step step;
  double alpha;
  double eps;
  double momentum;
  bool centered;
  bool eps_in_sqrt;

  template <class V>
  HWY_INLINE V operator()(V g, V& s, V& velocity, V& mean) const {
    s = Average(alpha, s, Square(g));
    V variance = s;
    if (centered) {
      mean = Average(alpha, mean, g);
      // Under a constant gradient, rounding can take the difference below 0.
      variance = Max(s - Square(mean), 0.0);
    }
    velocity =
        momentum * velocity + g / (eps_in_sqrt ? Sqrt(variance + eps) : Sqrt(variance) + eps);
    return step.lr * velocity;
  }
};

}  // namespace stepwell::HWY_NAMESPACE
