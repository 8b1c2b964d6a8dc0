// The activations and their derivatives, in forms that neither overflow nor lose their tails.
#if FLOATING

#define GELU_LINEAR ((C)1.5957691216057307118)
#define GELU_CUBIC ((C)(0.044715 * 1.5957691216057307118))
#define BELL_PEAK ((C)0.39894228040143267794)
#define MOST_ORDER 16

FUNCTION C sigmoid(C x) {
  const C decay = exp(-fabs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

// x * gate for a gate that vanishes at minus infinity, where the plain product would be NaN.
FUNCTION C gated(C x, C gate) { return x == lowest() ? -gate : x * gate; }

// exp(-x^2 / 2), with what the square loses put back.
FUNCTION C bell(C x) {
  const C square = x * x;
  const C rough = exp(square * (C)-0.5);
  return rough == 0 ? rough : fma(rough, fma(x, x, -square) * (C)-0.5, rough);
}

// In the tail, the rounding of erfc's argument would cost many digits, so that is put back too.
FUNCTION C normal_cdf(C x) {
  const C root = (C)-0.70710678118654752440;
  const C root_rest = SINGLE ? (C)-1.2101617104478970e-8 : (C)4.8336466567264565e-17;
  const C z = x * root;
  const C rough = (C)0.5 * erfc(z);
  if (!(x < -1 && x > -40)) return rough;
  return rough - (C)0.56418958354775628695 * exp(-z * z) * fma(x, root_rest, fma(x, root, -z));
}

FUNCTION C gelu_inner(C x) { return x * fma(x * x, GELU_CUBIC, GELU_LINEAR); }
FUNCTION C hardsigmoid(C x) { return smaller(larger(x + 3, 0), 6) / 6; }
FUNCTION C softplus(C x) { return larger(x, 0) + log1p(exp(-fabs(x))); }

// Those that the fused operations have.
FUNCTION C activate(int function, C x) {
  if (function == Relu) return larger(x, 0);
  return gated(x, function == Gelu ? normal_cdf(x) : sigmoid(function == Silu ? x : gelu_inner(x)));
}

// With d = sigmoid(x) sigmoid(-x) and t = sigmoid(-x) - sigmoid(x), a derivative is d P(d), times t
// if its order is even. Each P follows from the last, by d' = t d, t' = -2 d and t^2 = 1 - 4 d.
FUNCTION C sigmoid_derivative(C x, int order) {
  if (order == 0) return sigmoid(x);
  const C decay = exp(-fabs(x));
  const C d = decay / ((1 + decay) * (1 + decay));
  if (order == 1) return d;
  C p[MOST_ORDER / 2 + 1] = {1};
  UNROLL for (int n = 1; n < order; ++n) {
    UNROLL for (int k = n / 2; k >= 0; --k) {
      p[k] = p[k] * (k + 1) - (n % 2 == 0 && k > 0 ? p[k - 1] * (4 * k + 2) : 0);
    }
  }
  C sum = 0;
  UNROLL for (int k = (order - 1) / 2; k >= 0; --k) sum = fma(sum, d, p[k]);
  return order % 2 == 1 ? d * sum : d * sum * tanh(x * (C)-0.5);
}

// From the second on, they are differences of Hermite polynomials times the bell.
FUNCTION C gelu_derivative(C x, int order) {
  if (order == 1) return fma(x * BELL_PEAK, bell(x), normal_cdf(x));
  const C near = smaller(larger(x, -40), 40);
  C older = 0;
  C old = 1;
  C latest = near;
  UNROLL for (int n = 1; n < order; ++n) {
    older = old;
    old = latest;
    latest = near * old - n * older;
  }
  return (order % 2 == 0 ? BELL_PEAK : -BELL_PEAK) * (older - latest) * bell(x);
}

// Through the Taylor series in h of sigmoid(g(x + h)), where g is the inner cubic.
FUNCTION C gelu_tanh_derivative(C input, int order) {
  const C reach = SINGLE ? (C)11.5 : (C)23;
  const C x = smaller(larger(input, -reach), reach);
  const C inner = gelu_inner(x);
  const C rate = fma(x * x, 3 * GELU_CUBIC, GELU_LINEAR);
  if (order == 1) return fma(x * rate, sigmoid_derivative(inner, 1), sigmoid(inner));
  // The series of (g(x + h) - g(x))^k / k!, with three zeros in front.
  C power[MOST_ORDER + 4] = {0, 0, 0, 1};
  C factorial = 1;
  C sum = 0;
  for (int k = 1; k <= order; ++k) {
    for (int n = order + 3; n >= 3; --n) {
      power[n] = (power[n - 1] * rate + (power[n - 2] * 3 * x + power[n - 3]) * GELU_CUBIC) / k;
    }
    sum += sigmoid_derivative(inner, k) * fma(x, power[order + 3], power[order + 2]);
    factorial *= k;
  }
  return sum * factorial;
}

FUNCTION C activation_derivative(int function, int order, C x, C parameter) {
  const C line = order == 1;
  switch (function) {
    case Sigmoid:
      return sigmoid_derivative(x, order);
    case Tanh:
      return sigmoid_derivative(2 * x, order) * (2 << order);
    case Silu:
      return fma(x, sigmoid_derivative(x, order), order * sigmoid_derivative(x, order - 1));
    case Gelu:
      return gelu_derivative(x, order);
    case GeluTanh:
      return gelu_tanh_derivative(x, order);
    case Hardswish:
      if (x >= 3 || x <= -3) return x > 0 ? line : 0;
      return fma(x, line / 3, order == 1 ? (C)0.5 : order == 2 ? (C)1 / 3 : 0);
    case LeakyRelu:
      return x > 0 ? line : line * parameter;
    case Elu:
      return x > 0 ? line : parameter * exp(x);
  }
  return x > parameter ? line : sigmoid_derivative(x, order - 1);
}

#endif
