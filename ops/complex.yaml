# Complex numbers, and the views that conjugate or negate without touching memory.

- defaults: {complex: explicit}

- op: _conjugated(Tensor input) -> Tensor
  doc: A view of a complex tensor with its conj bit flipped.
  kind: view
  grad: {input: []}
  batch: broadcast

- op: _negated(Tensor input) -> Tensor
  doc: A view with its neg bit flipped.
  kind: view
  grad: {input: []}
  batch: broadcast

- op: view_as_real(Tensor input) -> Tensor
  doc: A view of a complex tensor with the real and imaginary parts as a new last dimension.
  kind: view
  python: [sampan]
  grad: {input: []}
  batch: broadcast

- op: view_as_complex(Tensor input) -> Tensor
  doc: A view of a last dimension of two adjacent floats as the parts of complex numbers.
  kind: view
  python: [sampan]
  grad: {input: []}
  batch: broadcast

- op: _angle(Tensor input) -> Tensor
  doc: The argument of each complex number.
  pointwise: custom
  grad: {input: [input]}

- op: conj(Tensor input) -> Tensor
  doc: The conjugates, as a view that only flips a bit. A real tensor is returned as it is.

- op: conj_physical(Tensor input) -> Tensor
  doc: The conjugates, as plain data.
  inplace: true

- op: resolve_conj(Tensor input) -> Tensor
  doc: A plain copy if the conj bit is set, else input.
  takes_bits: true

- op: resolve_neg(Tensor input) -> Tensor
  doc: A plain copy if the neg bit is set, else input.
  takes_bits: true

- op: real(Tensor input) -> Tensor
  doc: A view of the real parts. A real tensor is returned as it is.
  python: [sampan]

- op: imag(Tensor input) -> Tensor
  doc: A view of the imaginary parts of a complex tensor.
  python: [sampan]

- op: complex(Tensor real, Tensor imag) -> Tensor
  doc: Complex numbers from their float32 or float64 parts.
  python: [sampan]
  complex: refused

- op: polar(Tensor abs, Tensor angle) -> Tensor
  doc: Complex numbers from their float32 or float64 magnitudes and angles.
  python: [sampan]
  autocast: float32
  complex: refused

- op: angle(Tensor input) -> Tensor
  doc: The argument of each element, from -pi to pi.

- op: sgn(Tensor input) -> Tensor
  doc: Each element divided by its magnitude, and 0 for 0.
  inplace: true

- op: adjoint(Tensor input) -> Tensor
  doc: A view of each matrix conjugated and transposed.

- op: vdot(Tensor input, Tensor other) -> Tensor
  doc: The inner product of two vectors, with input conjugated.
