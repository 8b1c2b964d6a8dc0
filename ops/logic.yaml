# Comparisons, and operations on truth values and bits.

- op: eq(Operand input, Operand other) -> Tensor
  doc: input == other.
  pointwise: compare
  inplace: true
  complex: explicit

- op: ne(Operand input, Operand other) -> Tensor
  doc: input != other.
  pointwise: compare
  inplace: true
  aliases: [not_equal]
  complex: explicit

- op: lt(Operand input, Operand other) -> Tensor
  doc: input < other.
  pointwise: compare
  inplace: true
  aliases: [less]

- op: le(Operand input, Operand other) -> Tensor
  doc: input <= other.
  pointwise: compare
  inplace: true
  aliases: [less_equal]

- op: gt(Operand input, Operand other) -> Tensor
  doc: input > other.
  inplace: true
  aliases: [greater]

- op: ge(Operand input, Operand other) -> Tensor
  doc: input >= other.
  inplace: true
  aliases: [greater_equal]

- op: bitwise_not(Tensor input) -> Tensor
  doc: Each bit inverted; for bool, the opposite.
  pointwise: bitwise
  inplace: true

- op: bitwise_and(Operand input, Operand other) -> Tensor
  doc: input & other.
  pointwise: bitwise
  inplace: true

- op: bitwise_or(Operand input, Operand other) -> Tensor
  doc: input | other.
  pointwise: bitwise
  inplace: true

- op: bitwise_xor(Operand input, Operand other) -> Tensor
  doc: input ^ other.
  pointwise: bitwise
  inplace: true

- op: bitwise_left_shift(Operand input, Operand other) -> Tensor
  doc: input << other; 0 where other is negative or at least the width.
  pointwise: bitwise
  inplace: true

- op: bitwise_right_shift(Operand input, Operand other) -> Tensor
  doc: input >> other; the sign fills it where other is negative or at least the width.
  pointwise: bitwise
  inplace: true

- op: logical_not(Tensor input) -> Tensor
  doc: Whether each element is zero.
  inplace: true
  complex: explicit

- op: logical_and(Tensor input, Tensor other) -> Tensor
  doc: Whether both are non-zero.
  inplace: true
  complex: explicit

- op: logical_or(Tensor input, Tensor other) -> Tensor
  doc: Whether either is non-zero.
  inplace: true
  complex: explicit

- op: isnan(Tensor input) -> Tensor
  doc: Whether each element is NaN.
  complex: explicit

- op: isinf(Tensor input) -> Tensor
  doc: Whether each element is infinite.
  complex: explicit

- op: isfinite(Tensor input) -> Tensor
  doc: Whether each element is neither infinite nor NaN.
  complex: explicit

- op: >-
    isclose(Tensor input, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)
    -> Tensor
  doc: Whether |input - other| <= atol + rtol * |other|, or the two are equal.
  complex: explicit
