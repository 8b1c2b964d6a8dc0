# Random numbers. Only _random_key has state. Every other primitive is a pure function of a key and
# of the row-major index of the element, so it can be replayed, and split among threads anyhow.

- op: _random_key(Generator? generator, Device device) -> Tensor
  doc: The generator's seed and next stream number, as two int64. Advances the generator.
  kind: primitive

- op: _uniform(Tensor key, SymInt[] size, DType dtype) -> Tensor
  doc: Multiples of 2^-24 as float32, or of 2^-53 as float64, uniform from 0 up to but without 1.
  kind: primitive

- op: _gaussian(Tensor key, SymInt[] size, DType dtype) -> Tensor
  doc: Standard normal numbers, as float32 or float64.
  kind: primitive

- op: _integers(Tensor key, SymInt[] size, int first, int last) -> Tensor
  doc: int64, uniform from first to last inclusive.
  kind: primitive

- op: _categories(Tensor key, Tensor weights, SymInt count, bool replacement) -> Tensor
  doc: count indices for each row of a contiguous float64 tensor, drawn in proportion to it.
  kind: primitive
  checks_values: true

- op: _dropout(Tensor input, Tensor key, float p) -> Tensor
  doc: input / (1 - p) where the key's float32 uniform number is at least p, elsewhere input * 0.
  kind: fused
  grad: {input: [key]}

- op: >-
    rand(SymInt[] size, *, Generator? generator=None, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: Uniform numbers from 0 up to but without 1.
  python: [sampan]
  factory: true

- op: >-
    randn(SymInt[] size, *, Generator? generator=None, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: Normal numbers with mean 0 and variance 1.
  python: [sampan]
  factory: true

- op: >-
    randint(int high, SymInt[] size, *, Generator? generator=None, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: Uniform integers from 0 up to but without high.
  python: [sampan]
  factory: true

- op: >-
    randint.low(int low, int high, SymInt[] size, *, Generator? generator=None, DType? dtype=None,
    Device? device=None) -> Tensor
  doc: Uniform integers from low up to but without high.
  python: [sampan]
  factory: true

- op: >-
    randperm(SymInt n, *, Generator? generator=None, DType? dtype=None, Device? device=None) ->
    Tensor
  doc: 0, 1, ... n - 1 in a random order.
  python: [sampan]
  factory: true

- op: >-
    rand_like(Tensor input, *, Generator? generator=None,
    DType? dtype=None, Device? device=None, MemoryFormat memory_format=Preserve) -> Tensor
  doc: Uniform numbers from 0 up to but without 1, in a tensor like input.
  python: [sampan]
  factory: true
  complex: explicit

- op: >-
    randn_like(Tensor input, *, Generator? generator=None,
    DType? dtype=None, Device? device=None, MemoryFormat memory_format=Preserve) -> Tensor
  doc: Standard normal numbers, in a tensor like input.
  python: [sampan]
  factory: true
  complex: explicit

- op: >-
    randint_like(Tensor input, int high, *, Generator? generator=None,
    DType? dtype=None, Device? device=None, MemoryFormat memory_format=Preserve) -> Tensor
  doc: Uniform integers from 0 up to but without high, in a tensor like input.
  python: [sampan]
  factory: true

- op: >-
    randint_like.low(Tensor input, int low, int high, *, Generator? generator=None,
    DType? dtype=None, Device? device=None, MemoryFormat memory_format=Preserve) -> Tensor
  doc: Uniform integers from low up to but without high, in a tensor like input.
  python: [sampan]
  factory: true

- op: normal(Operand mean, Operand? std=None, *, Generator? generator=None) -> Tensor
  doc: A normal number for each mean and standard deviation (1 by default). It has no gradient.
  python: [sampan]

- op: >-
    normal.size(float mean, float std, SymInt[] size, *, Generator? generator=None, DType?
    dtype=None, Device? device=None) -> Tensor
  doc: Normal numbers with one mean and standard deviation.
  python: [sampan]
  factory: true

- op: bernoulli(Tensor input, *, Generator? generator=None) -> Tensor
  doc: 1 with the probability that each element gives, else 0.

- op: bernoulli.p(Tensor input, float p, *, Generator? generator=None) -> Tensor
  doc: 1 with probability p, else 0, in a tensor like input.

- op: >-
    multinomial(Tensor input, SymInt num_samples, bool replacement=False, *, Generator?
    generator=None) -> Tensor
  doc: Indices drawn in proportion to a vector of weights, or to each row of a matrix.

- op: uniform_(Tensor input, float from_=0.0, float to=1.0, *, Generator? generator=None) -> Tensor
  doc: Fills input with uniform numbers from from_ up to but without to.
  python: [Tensor]
  complex: explicit

- op: normal_(Tensor input, float mean=0.0, float std=1.0, *, Generator? generator=None) -> Tensor
  doc: Fills input with normal numbers.
  python: [Tensor]
  complex: explicit

- op: exponential_(Tensor input, float lambd=1.0, *, Generator? generator=None) -> Tensor
  doc: Fills input with positive numbers, exponentially distributed with mean 1 / lambd.
  python: [Tensor]

- op: bernoulli_.tensor(Tensor input, Tensor p, *, Generator? generator=None) -> Tensor
  doc: Fills input with 1 with the probability that each element of p gives, else 0.
  python: [Tensor]

- op: bernoulli_(Tensor input, float p=0.5, *, Generator? generator=None) -> Tensor
  doc: Fills input with 1 with probability p, else 0.
  python: [Tensor]

- op: random_(Tensor input, *, Generator? generator=None) -> Tensor
  doc: Fills input with uniform integers from 0 to the largest that its dtype counts up to exactly.
  python: [Tensor]

- op: random_.to(Tensor input, int to, *, Generator? generator=None) -> Tensor
  doc: Fills input with uniform integers from 0 up to but without to.
  python: [Tensor]

- op: random_.range(Tensor input, int from_, int? to, *, Generator? generator=None) -> Tensor
  doc: Fills input with uniform integers from from_ up to but without to, or to its dtype's limit.
  python: [Tensor]

- op: dropout(Tensor input, float p=0.5, bool training=True) -> Tensor
  doc: In training, zeroes each element with probability p and divides the others by 1 - p.
  python: [functional]
  inplace: true

- op: dropout2d(Tensor input, float p=0.5, bool training=True) -> Tensor
  doc: Dropout of whole channels, which are the second dimension.
  python: [functional]
  inplace: true
