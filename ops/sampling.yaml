# Draws from distributions whose parameters are tensors. Keys are those of random.yaml.

- op: _gamma_draws(Tensor key, Tensor shape) -> Tensor
  doc: Gamma variates of scale 1, for contiguous float64 shapes.
  kind: primitive
  grad: {shape: [shape, result]}

- op: _gamma_slope(Tensor shape, Tensor value) -> Tensor
  doc: The derivative of a gamma variate by its shape, at a fixed quantile.
  kind: primitive
  grad: {shape: [], value: []}

- op: _count_draws(Tensor key, Tensor rate, Tensor? trials) -> Tensor
  doc: Poisson variates, or binomial ones if there are trials, for contiguous float64 tensors.
  kind: primitive

- op: standard_gamma(Tensor input, Generator? generator=None) -> Tensor
  doc: Positive gamma variates of scale 1 whose shapes are input. They are differentiable once.
  python: [private]

- op: poisson(Tensor input, Generator? generator=None) -> Tensor
  doc: Poisson variates whose rates are input.
  python: [sampan]

- op: binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor
  doc: The successes in count trials of probability prob.
  python: [sampan]
