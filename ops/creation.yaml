# New tensors.

- defaults: {complex: explicit, takes_bits: true}

- op: _empty(SymInt[] size, SymInt[] stride, DType dtype, Device device, Tensor? like=None) -> Tensor
  doc: Uninitialised memory. Under vmap, each example gets its own if like differs between them.
  kind: primitive
  batch: custom
  takes_lazy: true

- op: >-
    _full(SymInt[] size, SymInt[] stride, Scalar value, DType dtype, Device device,
    Tensor? like=None) -> Tensor
  doc: One value everywhere, in a layout that has no gaps.
  kind: primitive
  batch: custom
  takes_lazy: true

- op: _iota(SymInt length, Device device) -> Tensor
  doc: 0, 1, ... length - 1 as int64.
  kind: primitive

- op: >-
    empty(SymInt[] size, *, DType? dtype=None, Device? device=None, MemoryFormat
    memory_format=Contiguous) -> Tensor
  doc: A tensor whose elements are not initialised.
  python: [sampan]
  factory: true

- op: zeros(SymInt[] size, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: A tensor of zeros.
  python: [sampan]
  factory: true

- op: ones(SymInt[] size, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: A tensor of ones.
  python: [sampan]
  factory: true

- op: full(SymInt[] size, Scalar fill_value, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: A tensor of one value, whose kind sets the default dtype.
  python: [sampan]
  factory: true

- op: >-
    empty_like(Tensor input, *, DType? dtype=None, Device? device=None, MemoryFormat
    memory_format=Preserve) -> Tensor
  doc: An uninitialised tensor like input.
  python: [sampan]
  factory: true

- op: >-
    zeros_like(Tensor input, *, DType? dtype=None, Device? device=None, MemoryFormat
    memory_format=Preserve) -> Tensor
  doc: Zeros like input.
  python: [sampan]
  factory: true

- op: >-
    ones_like(Tensor input, *, DType? dtype=None, Device? device=None, MemoryFormat
    memory_format=Preserve) -> Tensor
  doc: Ones like input.
  python: [sampan]
  factory: true

- op: >-
    full_like(Tensor input, Scalar fill_value, *, DType? dtype=None, Device? device=None,
    MemoryFormat memory_format=Preserve) -> Tensor
  doc: One value in a tensor like input.
  python: [sampan]
  factory: true

- op: new_empty(Tensor input, SymInt[] size, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: An uninitialised tensor with input's dtype and device.
  python: [Tensor]
  factory: true

- op: new_zeros(Tensor input, SymInt[] size, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: Zeros with input's dtype and device.
  python: [Tensor]
  factory: true

- op: new_ones(Tensor input, SymInt[] size, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: Ones with input's dtype and device.
  python: [Tensor]
  factory: true

- op: >-
    new_full(Tensor input, SymInt[] size, Scalar fill_value, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: One value with input's dtype and device.
  python: [Tensor]
  factory: true

- op: arange(Scalar end, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: 0, 1, ... up to but without end.
  python: [sampan]
  factory: true

- op: >-
    arange.start(Scalar start, Scalar end, Scalar step=1, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: start, start + step, ... up to but without end.
  python: [sampan]
  factory: true

- op: >-
    linspace(Scalar start, Scalar end, SymInt steps, *, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: steps evenly spaced values, from start to end inclusive.
  python: [sampan]
  factory: true

- op: eye(SymInt n, SymInt? m=None, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: An n by m matrix with ones on its diagonal.
  python: [sampan]
  factory: true
