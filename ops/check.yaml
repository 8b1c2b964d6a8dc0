# Checks on values, which a shape rule cannot make.

- op: _in_range(Tensor input, Scalar low, Scalar high, str what) -> Tensor
  doc: >-
    A copy of a contiguous tensor whose elements must all lie from low to high inclusive. Any other,
    NaN included, is reported as `what`, by IndexError if it is an integer.
  kind: primitive
  checks_values: true
  grad: {input: []}
  batch: custom
