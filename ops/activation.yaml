# The nonlinearities of neural networks.

- op: relu(Tensor input) -> Tensor
  doc: max(input, 0).
  pointwise: number
  inplace: true
  python: [sampan, Tensor, functional]
  grad: {input: [result]}

- op: sigmoid(Tensor input) -> Tensor
  doc: 1 / (1 + exp(-input)).
  pointwise: float
  inplace: true
  python: [sampan, Tensor, functional]
  grad: {input: [result, "input?"]}
  complex: holomorphic

- op: tanh(Tensor input) -> Tensor
  doc: The hyperbolic tangent of each element.
  pointwise: float
  inplace: true
  python: [sampan, Tensor, functional]
  grad: {input: [result, "input?"]}
  complex: holomorphic

- op: silu(Tensor input) -> Tensor
  doc: input * sigmoid(input).
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: silu_grad(Tensor x, Tensor out, Tensor out_grad) -> Tensor
  doc: The gradient of x, given out = silu(x) and the gradient of out.
  python: [sampan]

- op: gelu(Tensor input, str approximate='none') -> Tensor
  doc: input times its standard normal distribution function, exact or by the 'tanh' formula.
  pointwise: custom
  python: [functional]
  grad: {input: [input]}

- op: leaky_relu(Tensor input, float negative_slope=0.01) -> Tensor
  doc: input where it is positive, and negative_slope * input elsewhere.
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: elu(Tensor input, float alpha=1.0) -> Tensor
  doc: input where it is positive, and alpha * (exp(input) - 1) elsewhere.
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: softplus(Tensor input, float beta=1.0, float threshold=20.0) -> Tensor
  doc: log(1 + exp(beta * input)) / beta, or input where beta * input is above threshold.
  pointwise: custom
  python: [functional]
  grad: {input: [input]}

- op: logsigmoid(Tensor input) -> Tensor
  doc: log(sigmoid(input)), accurate at both ends.
  python: [functional]

- op: mish(Tensor input) -> Tensor
  doc: input * tanh(softplus(input)).
  inplace: true
  python: [functional]

- op: hardtanh(Tensor input, Scalar min_val=-1.0, Scalar max_val=1.0) -> Tensor
  doc: Each element limited to the range from min_val to max_val. The gradient is 0 at a bound.
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: relu6(Tensor input) -> Tensor
  doc: hardtanh(input, 0, 6).
  inplace: true
  python: [functional]

- op: hardsigmoid(Tensor input) -> Tensor
  doc: relu6(input + 3) / 6.
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: hardswish(Tensor input) -> Tensor
  doc: input * hardsigmoid(input).
  pointwise: custom
  inplace: true
  python: [functional]
  grad: {input: [input]}

- op: glu(Tensor input, int dim=-1) -> Tensor
  doc: The first half of input along dim, times the sigmoid of the second half.
  python: [functional]

- op: _mask_outside(Tensor input, Tensor position, Scalar low, Scalar high) -> Tensor
  doc: input, with 0 where position is at most low or at least high. A NaN bound is no bound.
  pointwise: float
  grad: {input: [position], position: []}

- op: >-
    _activation_derivative(Tensor input, Tensor scale, int order, float parameter, int function) ->
    Tensor
  doc: scale times a derivative, at input, of one of the functions in core/activation.h.
  pointwise: custom
  grad: {input: [input, scale], scale: [input]}
