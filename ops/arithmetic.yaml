# Pointwise functions of several tensors. They broadcast and promote.

- op: add(Operand input, Operand other, *, Scalar alpha=1) -> Tensor
  doc: input + alpha * other.
  pointwise: custom
  inplace: true
  grad: {input: [], other: []}
  complex: holomorphic

- op: sub(Operand input, Operand other, *, Scalar alpha=1) -> Tensor
  doc: input - alpha * other.
  pointwise: custom
  inplace: true
  grad: {input: [], other: []}
  aliases: [subtract]
  complex: holomorphic

- op: mul(Operand input, Operand other) -> Tensor
  doc: input * other.
  pointwise: promote
  inplace: true
  grad: {input: [other], other: [input]}
  aliases: [multiply]
  complex: holomorphic

- op: true_divide(Operand input, Operand other) -> Tensor
  doc: input / other, in a floating dtype.
  pointwise: float
  inplace: true
  grad: {input: [other], other: [input, other]}
  complex: holomorphic

- op: floor_divide(Operand input, Operand other) -> Tensor
  doc: input / other, rounded down as Python's // is.
  pointwise: number
  checks_values: true
  inplace: true
  grad: {input: [], other: []}

- op: _trunc_divide(Operand input, Operand other) -> Tensor
  doc: input / other, rounded towards zero.
  pointwise: number
  checks_values: true
  grad: {input: [], other: []}

- op: div(Operand input, Operand other, *, str? rounding_mode=None) -> Tensor
  doc: input / other, exactly or rounded by 'floor' or 'trunc'.
  inplace: true
  aliases: [divide]
  complex: explicit

- op: remainder(Operand input, Operand other) -> Tensor
  doc: What floor division leaves. It has the sign of other.
  pointwise: number
  checks_values: true
  inplace: true
  grad: {input: [], other: [input, other]}

- op: fmod(Operand input, Operand other) -> Tensor
  doc: What division towards zero leaves. It has the sign of input.
  pointwise: number
  checks_values: true
  inplace: true
  grad: {input: [], other: [input, other]}

- op: _pow(Operand input, Operand exponent) -> Tensor
  doc: The general power.
  pointwise: number
  grad: {input: [input, exponent], exponent: [input, exponent, result]}
  complex: holomorphic

- op: pow(Operand input, Operand exponent) -> Tensor
  doc: input to the power of exponent.
  inplace: true
  complex: explicit

- op: maximum(Operand input, Operand other) -> Tensor
  doc: The larger of each pair; NaN if either is. Ties share the gradient.
  pointwise: promote
  grad: {input: [input, other], other: [input, other]}

- op: minimum(Operand input, Operand other) -> Tensor
  doc: The smaller of each pair; NaN if either is. Ties share the gradient.
  pointwise: promote
  grad: {input: [input, other], other: [input, other]}

- op: _clamp(Tensor input, Operand min, Operand max) -> Tensor
  doc: minimum(maximum(input, min), max), with the whole gradient to input at a bound.
  pointwise: promote
  grad: {input: [input, min, max], min: [input, min, max], max: [input, min, max]}

- op: clamp(Tensor input, Operand? min=None, Operand? max=None) -> Tensor
  doc: Each element limited to the range from min to max.
  inplace: true
  aliases: [clip]

- op: where(Tensor condition, Operand input, Operand other) -> Tensor
  doc: input where condition is true, and other elsewhere.
  pointwise: custom
  python: [sampan]
  grad: {input: [condition], other: [condition]}
  complex: explicit

- op: masked_fill(Tensor input, Tensor mask, Operand value) -> Tensor
  doc: input, with value where mask is true.
  inplace: true
  complex: explicit

- op: addcmul(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: input + value * tensor1 * tensor2.
  inplace: true
  complex: explicit

- op: addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: input + value * tensor1 / tensor2.
  inplace: true
  complex: explicit

- op: lerp(Tensor input, Tensor end, Operand weight) -> Tensor
  doc: input + weight * (end - input), exact at both ends.
  inplace: true
  complex: explicit
