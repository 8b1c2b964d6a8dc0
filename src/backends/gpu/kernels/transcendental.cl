// The functions of special.cl, and the Bessel functions, which OpenCL lacks.

// J or with `second` Y, of order 0 or 1, from Hankel's expansions.
FUNCTION double bessel_of_large(int order, bool second, double x) {
  if (isinf(x)) return 0;
  double even = 1;
  double odd = 0;
  double term = 1;
  for (int k = 1; k < 2 * LARGE_BESSEL && fabs(term) > NEGLIGIBLE; k += 2) {
    odd += term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
    even += term *= ((2 * k + 1) * (2 * k + 1) - 4 * order) / (8 * (k + 1) * x);
  }
  // Those of x - (2 order + 1) pi / 4, times the root of 2. That difference would be rounded.
  const double plus = sin(x) + cos(x);
  const double minus = sin(x) - cos(x);
  const double cosine = order == 0 ? plus : minus;
  const double sine = order == 0 ? minus : -plus;
  return OVER_ROOT_PI / sqrt(x) * (second ? even * sine + odd * cosine : even * cosine - odd * sine);
}

// For x of at least 0. Miller's recurrence gives every J, and Neumann's series of those give Y.
FUNCTION double bessel(int order, bool second, double x) {
  if (x > LARGE_BESSEL) return bessel_of_large(order, second, x);
  if (!(x >= 0)) return UNDEFINED;
  const double logarithm = log(x) - LOG_TWO + EULER;
  if (x < 1e-9) {
    if (second) return 2 / PI * (order == 0 ? logarithm : -1 / fabs(x));
    return order == 0 ? 1 : x / 2;
  }
  double even = 1;
  double odd = 0;
  double total = 0;
  double series = 0;
  for (int k = (int)x + 10; k > 0; --k) {
    const double below = 4 * k / x * even - odd;
    total += 2 * even;
    series += (order == 0 ? -2 * even : below - odd) / (k % 2 == 0 ? k : -k);
    even = (4 * k - 2) / x * below - even;
    odd = below;
  }
  total += even;
  if (!second) return (order == 0 ? even : odd) / total;
  return 2 / PI * ((order == 0 ? logarithm * even : logarithm * odd - even / x) + series) / total;
}

FUNCTION double apply_special(int function, double a, double b) {
  switch (function) {
    case Digamma: return digamma(a);
    case Zeta: return zeta(a, b);
    case GammaBelow:
    case GammaAbove: return gamma_tail(a, b, function == GammaAbove);
    case GammaSlope: return gamma_slope(a, b);
    case InverseErf: return inverse_erf(a);
    case ScaledErfc: return scaled_erfc(a);
    case NormalQuantile: return normal_quantile(a);
    case BesselI0:
    case BesselI1: return bessel_i(function == BesselI1, a);
    case ScaledBesselI0:
    case ScaledBesselI1: return scaled_bessel_i(function == ScaledBesselI1, a);
    case ScaledBesselK0:
    case ScaledBesselK1: return scaled_bessel_k(function == ScaledBesselK1, a);
    case AiryAi:
    case AirySlope: return airy_ai(function == AirySlope, a);
  }
  const bool second = function >= BesselY0;
  const double value = bessel(function == BesselJ1 || function == BesselY1, second, second ? a : fabs(a));
  return function == BesselJ1 ? value * copysign(1.0, a) : value;
}

#ifdef KERNEL_transcendental
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  store(HERE(out), 0, apply_special(function, load(HERE(a), 0), load(HERE(b), 0)));
}
#endif
