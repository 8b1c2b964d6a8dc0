# Pointwise functions of one tensor.

- op: neg(Tensor input) -> Tensor
  doc: Each element with its sign reversed.
  pointwise: number
  inplace: true
  grad: {input: []}
  aliases: [negative]
  complex: explicit

- op: abs(Tensor input) -> Tensor
  doc: The absolute value of each element.
  pointwise: custom
  inplace: true
  grad: {input: [input]}
  aliases: [absolute]
  complex: explicit

- op: sign(Tensor input) -> Tensor
  doc: The sign of each element, as -1, 0 or 1. NaN gives 0.
  pointwise: promote
  inplace: true
  grad: {input: []}

- op: floor(Tensor input) -> Tensor
  doc: Each element rounded down.
  pointwise: number
  inplace: true
  grad: {input: []}

- op: ceil(Tensor input) -> Tensor
  doc: Each element rounded up.
  pointwise: number
  inplace: true
  grad: {input: []}

- op: trunc(Tensor input) -> Tensor
  doc: Each element rounded towards zero.
  pointwise: number
  inplace: true
  grad: {input: []}
  aliases: [fix]

- op: round(Tensor input) -> Tensor
  doc: Each element rounded to the nearest integer, with ties to even.
  pointwise: number
  inplace: true
  grad: {input: []}

- op: exp(Tensor input) -> Tensor
  doc: e to the power of each element.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: expm1(Tensor input) -> Tensor
  doc: exp(input) - 1, accurate near zero.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: log(Tensor input) -> Tensor
  doc: The natural logarithm of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: log1p(Tensor input) -> Tensor
  doc: log(1 + input), accurate near zero.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: sqrt(Tensor input) -> Tensor
  doc: The square root of each element.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: rsqrt(Tensor input) -> Tensor
  doc: 1 / sqrt(input).
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: reciprocal(Tensor input) -> Tensor
  doc: 1 / input.
  pointwise: float
  inplace: true
  grad: {input: [result]}
  complex: holomorphic

- op: sin(Tensor input) -> Tensor
  doc: The sine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: cos(Tensor input) -> Tensor
  doc: The cosine of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}
  complex: holomorphic

- op: erf(Tensor input) -> Tensor
  doc: The error function of each element.
  pointwise: float
  inplace: true
  grad: {input: [input]}

- op: erfc(Tensor input) -> Tensor
  doc: 1 - erf(input), accurate for large inputs.
  pointwise: float
  inplace: true
  grad: {input: [input]}

- op: square(Tensor input) -> Tensor
  doc: Each element times itself.
  inplace: true
  complex: explicit
