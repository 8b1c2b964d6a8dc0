# Special functions. sampan.special also has several of these, and of other families, by other names.

- op: lgamma(Tensor input) -> Tensor
  doc: The logarithm of the magnitude of the gamma function.
  pointwise: float
  inplace: true
  grad: {input: [input]}

- op: digamma(Tensor input) -> Tensor
  doc: The derivative of lgamma.
  pointwise: float
  inplace: true
  grad: {input: [input]}

- op: special_zeta(Operand input, Operand other) -> Tensor
  doc: Hurwitz's zeta function, the sum of (other + k)^-input. Only other has a gradient.
  pointwise: float
  python: [special]
  grad: {input: [], other: [input, other]}

- op: polygamma(int n, Tensor input) -> Tensor
  doc: The n-th derivative of digamma.
  python: [sampan]

- op: mvlgamma(Tensor input, int p) -> Tensor
  doc: The logarithm of the multivariate gamma function of dimension p.
  inplace: true

- op: igamma(Tensor input, Tensor other) -> Tensor
  doc: The regularised lower incomplete gamma function. Only other, its limit, has a gradient.
  pointwise: float
  inplace: true
  grad: {input: [], other: [input, other]}

- op: igammac(Tensor input, Tensor other) -> Tensor
  doc: 1 - igamma(input, other), accurate where that is small.
  pointwise: float
  inplace: true
  grad: {input: [], other: [input, other]}

- op: erfinv(Tensor input) -> Tensor
  doc: The inverse of the error function.
  pointwise: float
  inplace: true
  grad: {input: [result]}

- op: special_erfcx(Tensor input) -> Tensor
  doc: exp(input^2) * erfc(input), without overflow on the way.
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_ndtr(Tensor input) -> Tensor
  doc: The standard normal distribution function.
  python: [special]

- op: special_log_ndtr(Tensor input) -> Tensor
  doc: The logarithm of ndtr, accurate in both tails.
  python: [special]

- op: special_ndtri(Tensor input) -> Tensor
  doc: The inverse of ndtr.
  pointwise: float
  python: [special]
  grad: {input: [result]}

- op: logit(Tensor input, float? eps=None) -> Tensor
  doc: log(input / (1 - input)), after clamping input to between eps and 1 - eps.
  inplace: true

- op: xlogy(Operand input, Operand other) -> Tensor
  doc: input * log(other), which is 0 where input is 0 and other is not NaN.
  inplace: true

- op: special_xlog1py(Operand input, Operand other) -> Tensor
  doc: input * log1p(other), which is 0 where input is 0 and other is not NaN.
  python: [special]

- op: special_entr(Tensor input) -> Tensor
  doc: The entropy term -input * log(input), which is minus infinity below 0.
  python: [special]

- op: sinc(Tensor input) -> Tensor
  doc: sin(pi * input) / (pi * input), and 1 at 0.
  inplace: true
  complex: explicit

- op: special_spherical_bessel_j0(Tensor input) -> Tensor
  doc: sin(input) / input, and 1 at 0.
  python: [special]

- op: i0(Tensor input) -> Tensor
  doc: The modified Bessel function of the first kind, of order 0.
  pointwise: float
  inplace: true
  grad: {input: [input]}

- op: special_i1(Tensor input) -> Tensor
  doc: The modified Bessel function of the first kind, of order 1.
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_i0e(Tensor input) -> Tensor
  doc: i0(input) * exp(-abs(input)).
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_i1e(Tensor input) -> Tensor
  doc: i1(input) * exp(-abs(input)).
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_bessel_j0(Tensor input) -> Tensor
  doc: The Bessel function of the first kind, of order 0.
  pointwise: float
  python: [special]
  grad: {input: [input]}

- op: special_bessel_j1(Tensor input) -> Tensor
  doc: The Bessel function of the first kind, of order 1.
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_bessel_y0(Tensor input) -> Tensor
  doc: The Bessel function of the second kind, of order 0.
  pointwise: float
  python: [special]
  grad: {input: [input]}

- op: special_bessel_y1(Tensor input) -> Tensor
  doc: The Bessel function of the second kind, of order 1.
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_scaled_modified_bessel_k0(Tensor input) -> Tensor
  doc: modified_bessel_k0(input) * exp(input).
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_scaled_modified_bessel_k1(Tensor input) -> Tensor
  doc: modified_bessel_k1(input) * exp(input).
  pointwise: float
  python: [special]
  grad: {input: [input, result]}

- op: special_modified_bessel_k0(Tensor input) -> Tensor
  doc: The modified Bessel function of the second kind, of order 0.
  python: [special]

- op: special_modified_bessel_k1(Tensor input) -> Tensor
  doc: The modified Bessel function of the second kind, of order 1.
  python: [special]

- op: special_chebyshev_polynomial_t(Operand input, Operand n) -> Tensor
  doc: The Chebyshev polynomial of the first kind, of degree n.
  python: [special]

- op: special_shifted_chebyshev_polynomial_t(Operand input, Operand n) -> Tensor
  doc: chebyshev_polynomial_t(2 * input - 1, n).
  python: [special]

- op: special_chebyshev_polynomial_u(Operand input, Operand n) -> Tensor
  doc: The Chebyshev polynomial of the second kind, of degree n.
  python: [special]

- op: special_shifted_chebyshev_polynomial_u(Operand input, Operand n) -> Tensor
  doc: chebyshev_polynomial_u(2 * input - 1, n).
  python: [special]

- op: special_chebyshev_polynomial_v(Operand input, Operand n) -> Tensor
  doc: The Chebyshev polynomial of the third kind, of degree n.
  python: [special]

- op: special_shifted_chebyshev_polynomial_v(Operand input, Operand n) -> Tensor
  doc: chebyshev_polynomial_v(2 * input - 1, n).
  python: [special]

- op: special_chebyshev_polynomial_w(Operand input, Operand n) -> Tensor
  doc: The Chebyshev polynomial of the fourth kind, of degree n.
  python: [special]

- op: special_shifted_chebyshev_polynomial_w(Operand input, Operand n) -> Tensor
  doc: chebyshev_polynomial_w(2 * input - 1, n).
  python: [special]

- op: special_hermite_polynomial_h(Operand input, Operand n) -> Tensor
  doc: The physicists' Hermite polynomial of degree n.
  python: [special]

- op: special_hermite_polynomial_he(Operand input, Operand n) -> Tensor
  doc: The probabilists' Hermite polynomial of degree n.
  python: [special]

- op: special_laguerre_polynomial_l(Operand input, Operand n) -> Tensor
  doc: The Laguerre polynomial of degree n.
  python: [special]

- op: special_legendre_polynomial_p(Operand input, Operand n) -> Tensor
  doc: The Legendre polynomial of degree n.
  python: [special]

- op: special_airy_ai(Tensor input) -> Tensor
  doc: The solution of Airy's equation y'' = x y that decays to the right.
  pointwise: float
  python: [special]
  grad: {input: [input]}

- op: _airy_slope(Tensor input) -> Tensor
  doc: The derivative of airy_ai.
  pointwise: float
  grad: {input: [input]}
