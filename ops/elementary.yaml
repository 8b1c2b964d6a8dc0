# The less common pointwise functions. Each primitive is one that a composite would blur.

- op: tan(Tensor input) -> Tensor
  doc: The tangent of each element.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: asin(Tensor input) -> Tensor
  doc: The inverse sine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arcsin]

- op: acos(Tensor input) -> Tensor
  doc: The inverse cosine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arccos]

- op: atan(Tensor input) -> Tensor
  doc: The inverse tangent of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arctan]

- op: sinh(Tensor input) -> Tensor
  doc: The hyperbolic sine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: cosh(Tensor input) -> Tensor
  doc: The hyperbolic cosine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: asinh(Tensor input) -> Tensor
  doc: The inverse hyperbolic sine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arcsinh]

- op: acosh(Tensor input) -> Tensor
  doc: The inverse hyperbolic cosine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arccosh]

- op: atanh(Tensor input) -> Tensor
  doc: The inverse hyperbolic tangent of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic
  aliases: [arctanh]

- op: exp2(Tensor input) -> Tensor
  doc: 2 to the power of each element.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: log2(Tensor input) -> Tensor
  doc: The logarithm to base 2 of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: log10(Tensor input) -> Tensor
  doc: The logarithm to base 10 of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: atan2(Tensor input, Tensor other) -> Tensor
  doc: The angle of the point whose x is other and whose y is input, from -pi to pi.
  pointwise: float
  inplace: true
  grad: {input: [input, other], other: [input, other]}
  aliases: [arctan2]

- op: hypot(Tensor input, Tensor other) -> Tensor
  doc: sqrt(input^2 + other^2), without overflow on the way.
  pointwise: float
  inplace: true
  grad: {input: [input, result], other: [other, result]}

- op: copysign(Tensor input, Operand other) -> Tensor
  doc: The magnitude of input with the sign of other.
  pointwise: float
  inplace: true
  grad: {input: [input, result], other: []}

- op: gcd(Tensor input, Tensor other) -> Tensor
  doc: The greatest common divisor of integers.
  pointwise: bitwise
  inplace: true

- op: lcm(Tensor input, Tensor other) -> Tensor
  doc: The least common multiple of integers.
  inplace: true

- op: logaddexp(Tensor input, Tensor other) -> Tensor
  doc: log(exp(input) + exp(other)), without overflow.
  complex: explicit

- op: logaddexp2(Tensor input, Tensor other) -> Tensor
  doc: log2(2^input + 2^other), without overflow.

- op: ldexp(Tensor input, Tensor other) -> Tensor
  doc: input * 2^other.
  inplace: true
  complex: explicit

- op: frexp(Tensor input) -> (Tensor mantissa, Tensor exponent)
  doc: Mantissas of magnitude from 0.5 up to 1, and the powers of 2 that turn them into input.

- op: nextafter(Tensor input, Tensor other) -> Tensor
  doc: The neighbour of input in its dtype, on the side of other, with input's gradient.
  inplace: true

- op: float_power(Operand input, Operand exponent) -> Tensor
  doc: input to the power of exponent, in float64 or complex128.
  complex: explicit

- op: float_power_(Tensor input, Operand exponent) -> Tensor
  doc: Raises a float64 or complex128 tensor to a power.
  python: [Tensor]
  complex: explicit

- op: frac(Tensor input) -> Tensor
  doc: What is left of each element after its whole part.
  inplace: true

- op: round.decimals(Tensor input, *, int decimals) -> Tensor
  doc: Each element rounded to that many decimal places, with ties to even.
  inplace: true

- op: deg2rad(Tensor input) -> Tensor
  doc: Degrees as radians.
  inplace: true

- op: rad2deg(Tensor input) -> Tensor
  doc: Radians as degrees.
  inplace: true

- op: positive(Tensor input) -> Tensor
  doc: input itself.
  complex: explicit

- op: rsub(Tensor input, Operand other, *, Scalar alpha=1) -> Tensor
  doc: other - alpha * input.
  python: [sampan]
  complex: explicit

- op: clamp_min(Tensor input, Operand min) -> Tensor
  doc: Each element, or min if that is larger.
  inplace: true

- op: clamp_max(Tensor input, Operand max) -> Tensor
  doc: Each element, or max if that is smaller.
  inplace: true

- op: fmax(Tensor input, Tensor other) -> Tensor
  doc: The larger of each pair. A NaN loses to any number.

- op: fmin(Tensor input, Tensor other) -> Tensor
  doc: The smaller of each pair. A NaN loses to any number.

- op: heaviside(Tensor input, Tensor values) -> Tensor
  doc: 0 where input is negative, 1 where it is positive, and values where it is zero.
  inplace: true

- op: nan_to_num(Tensor input, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor
  doc: input with NaN and the infinities replaced; by default with 0 and the dtype's extremes.
  inplace: true
  complex: explicit

- op: signbit(Tensor input) -> Tensor
  doc: Whether each element's sign bit is set, as that of -0.0 is.

- op: isposinf(Tensor input) -> Tensor
  doc: Whether each element is positive infinity.

- op: isneginf(Tensor input) -> Tensor
  doc: Whether each element is negative infinity.

- op: isreal(Tensor input) -> Tensor
  doc: Whether each element has no imaginary part.
  complex: explicit

- op: logical_xor(Tensor input, Tensor other) -> Tensor
  doc: Whether exactly one of each pair is non-zero.
  inplace: true
  complex: explicit
