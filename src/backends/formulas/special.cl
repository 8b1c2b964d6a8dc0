// The special functions that C's library lacks, in the C that both the CPU backend and the GPU
// kernels compile. Each ends after a bounded number of steps.

#define PI 3.1415926535897932385
#define OVER_ROOT_PI 0.56418958354775628695
#define LOG_TWO 0.69314718055994530942
#define EULER 0.57721566490153286061
#define ENDLESS ((double)INFINITE)
#define UNDEFINED (ENDLESS * 0)
// A term this much smaller than its sum no longer changes it.
#define NEGLIGIBLE 0x1p-54

// The Bernoulli numbers B2, B4, ... B16, whose series reach full precision from ASYMPTOTIC on.
#define BERNOULLI_COUNT 8
#define ASYMPTOTIC 10
FUNCTION double bernoulli(int k) {
  const double numbers[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                            5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  return numbers[k - 1];
}

// The coefficients start with the constant.
#define POLYNOMIAL(x, terms) polynomial(x, terms, (int)(sizeof(terms) / sizeof((terms)[0])))
FUNCTION double polynomial(double x, const double* coefficients, int count) {
  double sum = 0;
  for (int k = count - 1; k >= 0; --k) sum = sum * x + coefficients[k];
  return sum;
}

// t - log(1 + t), where t = x / a - 1.
FUNCTION double deviance(double a, double x) {
  const double t = (x - a) / a;
  if (fabs(t) > 0.25) return isinf(t) ? t : t - log(x / a);
  double sum = 0;
  for (int k = 30; k >= 2; --k) sum = 1.0 / k - t * sum;
  return t * t * sum;
}

// x^a e^-x / gamma(a). For large a, Stirling's series lets the large logarithms cancel exactly.
FUNCTION double gamma_weight(double a, double x) {
  if (a < ASYMPTOTIC) return exp(a * log(x) - x - lgamma(a));
  double correction = 0;
  for (int k = BERNOULLI_COUNT; k > 0; --k) {
    correction = correction / (a * a) + bernoulli(k) / (2 * k * (2 * k - 1));
  }
  return sqrt(a / (2 * PI)) * exp(-a * deviance(a, x) - correction / a);
}

// Temme's uniform expansion, for an `a` so large that the other methods take thousands of steps.
FUNCTION double gamma_tail_of_large(double a, double x, double side) {
  const double exponent = a * deviance(a, x);
  const double eta = copysign(sqrt(2 * exponent / a), x - a);
  const double leading = erfc(side * copysign(sqrt(exponent), eta)) / 2;
  if (exponent > 750) return leading;
  const double first[] = {-1.0 / 3, 1.0 / 12, -2.0 / 135, 1.0 / 864, 1.0 / 2835, -139.0 / 777600};
  const double second[] = {-1.0 / 540, -1.0 / 288, 1.0 / 378};
  const double series = POLYNOMIAL(eta, first) + POLYNOMIAL(eta, second) / a;
  return leading + side * exp(-exponent) / sqrt(2 * PI * a) * series;
}

FUNCTION double gamma_tail(double a, double x, bool above) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return UNDEFINED;
  if (a == 0 || isinf(x)) return above ? 0 : 1;
  if (x == 0 || isinf(a)) return above ? 1 : 0;
  if (a > 1e6) return gamma_tail_of_large(a, x, above ? 1 : -1);
  const double weight = gamma_weight(a, x);
  if (x < fmax(a, 0.5)) {
    double sum = 1;
    double term = 1;
    for (int k = 1; term > sum * NEGLIGIBLE; ++k) sum += term *= x / (a + k);
    return above ? 1 - weight * sum / a : weight * sum / a;
  }
  // Legendre's continued fraction, from a depth by which it has converged.
  double tail = 0;
  for (int k = (int)(20 + 120 / x + 10 * cbrt(a)); k > 0; --k) {
    tail = k * (a - k) / (x - a + 2 * k + 1 + tail);
  }
  const double upper = weight / (x - a + 1 + tail);
  return above ? upper : 1 - upper;
}

FUNCTION double scaled_erfc(double x) {
  if (x < -27) return ENDLESS;
  if (x < 25) {
    // The exponential would magnify the rounding of the square.
    const double square = x * x;
    return exp(square) * erfc(x) * (1 + fma(x, x, -square));
  }
  const double series[] = {1, 1, 3, 15, 105, 945, 10395, 135135};
  return OVER_ROOT_PI / x * POLYNOMIAL(-0.5 / (x * x), series);
}

// Winitzki's estimate, good to 0.2%, of the x at which log(1 - erf(x)^2) is `logarithm`.
FUNCTION double estimate_erfinv(double logarithm) {
  const double shape = 0.147;
  const double middle = 2 / (PI * shape) + logarithm / 2;
  const double rest = -logarithm / shape;
  const double root = sqrt(middle * middle + rest);
  return sqrt(middle > 0 ? rest / (root + middle) : root - middle);
}

// For 0 <= q <= 1/2. Halley's method on log(erfc(x)), which is nearly a parabola.
FUNCTION double inverse_erfc(double q) {
  if (q == 0) return ENDLESS;
  const double goal = log(q);
  double x = estimate_erfinv(goal + log(2 - q));
  for (int i = 0; i < 2; ++i) {
    const double scaled = scaled_erfc(x);
    const double hazard = 2 * OVER_ROOT_PI / scaled;
    const double step = (log(scaled) - x * x - goal) / hazard;
    x += step / (1 + step * (hazard / 2 - x));
  }
  return x;
}

// Above this, the asymptotic series of the modified Bessel functions reach full precision.
#define LARGE_BESSEL 20

// Hankel's series in 1 / x: for K as it stands, and for I at -x.
FUNCTION double hankel_series(int order, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; k < 2 * LARGE_BESSEL && fabs(term) > NEGLIGIBLE; ++k) {
    sum += term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
  }
  return sum;
}

FUNCTION double digamma(double x) {
  if (x == 0) return copysign(ENDLESS, -x);
  double reflection = 0;
  if (x < 0) {
    const double fraction = x - round(x);
    if (fraction == 0) return UNDEFINED;
    reflection = PI / tan(PI * fraction);
    x = 1 - x;
  }
  double skipped = 0;
  while (x < ASYMPTOTIC) {
    skipped += 1 / x;
    x += 1;
  }
  const double inverse_square = 1 / (x * x);
  double series = 0;
  for (int k = BERNOULLI_COUNT; k > 0; --k) {
    series = (series + bernoulli(k) / (2 * k)) * inverse_square;
  }
  return log(x) - 0.5 / x - series - skipped - reflection;
}

FUNCTION double zeta_of_positive(double s, double q) {
  double sum = 0;
  double term = pow(q, -s);
  while (q < ASYMPTOTIC + 2 * (s - 1)) {
    sum += term;
    q += 1;
    term = pow(q, -s);
    if (term <= sum * NEGLIGIBLE) return sum;
  }
  // The Euler-Maclaurin formula gives the rest.
  double correction = 0.5;
  double factor = s / (2 * q);
  for (int k = 1; k <= BERNOULLI_COUNT; ++k) {
    correction += bernoulli(k) * factor;
    factor *= (s + 2 * k - 1) / q * (s + 2 * k) / q / ((2 * k + 1) * (2 * k + 2));
  }
  return sum + (pow(q, 1 - s) / (s - 1) + term * correction);
}

// Hurwitz's: the sum of (q + k)^-s.
FUNCTION double zeta(double s, double q) {
  if (s == 1) return ENDLESS;
  if (!(s > 1 && q <= ENDLESS)) return UNDEFINED;
  if (q > 0) return zeta_of_positive(s, q);
  const double fraction = q - floor(q);
  if (fraction == 0) return ENDLESS;
  if (s != floor(s)) return UNDEFINED;
  // The terms of negative base, as the difference of two sums over positive ones.
  const double negative = zeta_of_positive(s, ceil(q) - q) - zeta_of_positive(s, 1 - q);
  return pow(-1.0, s) * negative + zeta_of_positive(s, fraction);
}

// The regularised incomplete gamma functions.
FUNCTION double gamma_below(double a, double x) { return gamma_tail(a, x, false); }
FUNCTION double gamma_above(double a, double x) { return gamma_tail(a, x, true); }

FUNCTION double inverse_erf(double y) {
  const double size = fabs(y);
  if (!(size <= 1)) return UNDEFINED;
  if (size > 0.5) return copysign(inverse_erfc(1 - size), y);
  // The start of the Maclaurin series, then Halley's method.
  const double t = y / (2 * OVER_ROOT_PI);
  if (size < 1e-9) return t;
  const double series[] = {1, 1.0 / 3, 7.0 / 30, 127.0 / 630};
  double x = t * POLYNOMIAL(t * t, series);
  for (int i = 0; i < 2; ++i) {
    const double step = (y - erf(x)) * exp(x * x) / (2 * OVER_ROOT_PI);
    x += step / (1 - step * x);
  }
  return x;
}

FUNCTION double normal_quantile(double p) {
  if (!(p >= 0 && p <= 1)) return UNDEFINED;
  return 1.4142135623730950488 * (p < 0.25 ? -inverse_erfc(2 * p) : inverse_erf(2 * p - 1));
}

FUNCTION double scaled_bessel_i_of_large(int order, double x) {
  const double value = hankel_series(order, -fabs(x)) / sqrt(2 * PI) / sqrt(fabs(x));
  return order == 0 ? value : copysign(value, x);
}

// The modified Bessel functions of order 0 or 1; the scaled ones are without their exponential.
FUNCTION double bessel_i(int order, double x) {
  if (isinf(x)) return order == 0 ? ENDLESS : x;
  if (fabs(x) > LARGE_BESSEL) {
    const double root = exp(fabs(x) / 2);  // the whole overflows before the result does
    return scaled_bessel_i_of_large(order, x) * root * root;
  }
  double sum = 1;
  double term = 1;
  for (int k = 1; term > sum * NEGLIGIBLE; ++k) sum += term *= x * x / (4 * k * (k + order));
  return order == 0 ? sum : sum * x / 2;
}

FUNCTION double scaled_bessel_i(int order, double x) {
  if (fabs(x) > LARGE_BESSEL) return scaled_bessel_i_of_large(order, x);
  return bessel_i(order, x) * exp(-fabs(x));
}

FUNCTION double scaled_bessel_k(int order, double x) {
  if (!(x >= 0)) return UNDEFINED;
  if (x > LARGE_BESSEL) return hankel_series(order, x) * sqrt(PI / 2 / x);
  if (x < 1e-9) {
    return (order == 0 ? LOG_TWO - EULER - log(x) : 1 / x) * (1 + x);
  }
  // The integral of exp(x - x cosh t) cosh(order t), on which trapezoids converge geometrically.
  const double step = 0.125;
  double sum = 0.5;
  double term = 1;
  for (int k = 1; term > sum * NEGLIGIBLE; ++k) {
    const double rise = 2 * pow(sinh(k * step / 2), 2.0);
    sum += term = exp(-x * rise) * (1 + order * rise);
  }
  return sum * step;
}

// Airy's function Ai, or with order 1 its derivative.
FUNCTION double airy_ai(int order, double x) {
  if (isinf(x)) return x > 0 || order == 0 ? 0 : UNDEFINED;
  const double zeta = 2 * fabs(x) * sqrt(fabs(x)) / 3;
  if (x > 0.5) {
    if (zeta > 800) return 0;
    // A Bessel function K of order 1/3 or 2/3, as an integral that the trapezoid rule suits.
    const double step = fmin(0.2, 0.5 / sqrt(zeta));
    double sum = 0.5;
    for (int k = 1; k < 40; ++k)
      sum += exp(-2 * zeta * pow(sinh(k * step / 2), 2.0)) * cosh((order + 1) * k * step / 3);
    return (order == 0 ? sqrt(x) : -x) / (sqrt(3.0) * PI) * sum * step * exp(-zeta);
  }
  if (x < -9) {
    // The asymptotic series of DLMF 9.7.9 and 9.7.10, by even and odd terms.
    double sums[] = {1, 0};
    double term = 1;
    for (int k = 1; k < 30; ++k) {
      term *= (k % 2 == 0 ? -1.0 : 1.0) * (6 * k - 5) * (6 * k - 1) / (72 * k * zeta);
      sums[k % 2] += order == 0 ? term : term * (6 * k + 1) / (1 - 6 * k);
    }
    const double c = cos(zeta - PI / 4) * OVER_ROOT_PI;
    const double s = sin(zeta - PI / 4) * OVER_ROOT_PI;
    const double root = sqrt(sqrt(-x));
    return order == 0 ? (c * sums[0] + s * sums[1]) / root : (s * sums[0] - c * sums[1]) * root;
  }
  // Follows y'' = x y from 0, in steps so short that the terms of a Taylor series do not cancel.
  const int steps = x < -0.5 ? (int)ceil(-2 * x) : 1;
  const double h = x / steps;
  double value = 0.35502805388781723926;
  double slope = -0.25881940379280679841;
  for (int i = 0; i < steps; ++i) {
    double terms[] = {0, value, slope};  // the last three coefficients
    double power = h;
    value += slope * h;
    for (int n = 2; n < 26; ++n) {
      const double next = (i * h * terms[1] + terms[0]) / (n * (n - 1));
      slope += n * next * power;
      value += next * (power *= h);
      terms[0] = terms[1];
      terms[1] = terms[2];
      terms[2] = next;
    }
  }
  return order == 0 ? value : slope;
}

// The derivative of a gamma variate by its shape: minus that of the distribution function, over the
// density. The function is x^a e^-x / Gamma(a + 1) times the sum of x^n / ((a + 1) ... (a + n)).
FUNCTION double gamma_slope(double a, double x) {
  if (x == 0) return 0;
  if (!(a > 0 && x > 0) || isinf(x)) return UNDEFINED;
  // The series needs about sqrt(a) terms. This expansion's error is about 1 / a.
  if (a > 1e6) return 1 + (x - a) / (2 * a);
  double term = 1;
  double total = 1;
  double factor = log(x) - digamma(a + 1);
  double slope = factor;
  for (int n = 1; term > total * 1e-18; ++n) {
    term *= x / (a + n);
    factor -= 1 / (a + n);
    total += term;
    slope += term * factor;
  }
  return -slope * x / a;
}
