# Losses. reduction is 'mean', 'sum' or 'none'.

- op: >-
    _cross_entropy(Tensor input, Tensor target, Tensor? weight, int ignore_index, float
    label_smoothing) -> (Tensor losses, Tensor shares, Tensor statistics)
  doc: >-
    For each row of scores, the loss, its share of the mean's divisor, and the pair of the highest
    score and the logarithm of the sum of exp(score - highest). weight is a constant.
  kind: fused
  checks_values: true
  first_order: true
  differentiable_outputs: 1
  grad: {input: [input, target, weight, statistics]}

- op: >-
    _cross_entropy_backward(Tensor grad, Tensor input, Tensor target, Tensor? weight, Tensor
    statistics, int ignore_index, float label_smoothing) -> Tensor
  doc: The gradient of _cross_entropy's input.
  kind: primitive

- op: _log_loss(Tensor input, Tensor positive, Tensor negative, bool logits) -> Tensor
  doc: >-
    -positive * log(p) - negative * log(1 - p), where p is sigmoid(input) for logits. Otherwise p is
    input, and the logarithms stop at -100.
  kind: primitive
  grad: {input: [input, positive, negative], positive: [input], negative: [input]}
  batch: prepend

- op: >-
    cross_entropy(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, str
    reduction='mean', float label_smoothing=0.0) -> Tensor
  doc: >-
    The negative log-likelihood of target under softmax(input), with the classes as the second
    dimension. target holds class indices, or probabilities in the shape of input.
  python: [functional]
  autocast: float32

- op: >-
    nll_loss(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, str
    reduction='mean') -> Tensor
  doc: The negative of each target class's log-probability in input.
  python: [functional]
  autocast: float32

- op: mse_loss(Tensor input, Tensor target, str reduction='mean', Tensor? weight=None) -> Tensor
  doc: The squared difference. With weight, the mean divides by the sum of the weights.
  python: [functional]
  autocast: float32

- op: l1_loss(Tensor input, Tensor target, str reduction='mean', Tensor? weight=None) -> Tensor
  doc: The absolute difference. With weight, the mean divides by the sum of the weights.
  python: [functional]
  autocast: float32
  complex: explicit

- op: smooth_l1_loss(Tensor input, Tensor target, str reduction='mean', float beta=1.0) -> Tensor
  doc: Quadratic in the difference up to beta, and linear with slope 1 beyond.
  python: [functional]
  autocast: float32

- op: >-
    binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean') ->
    Tensor
  doc: The cross-entropy of probabilities of two outcomes. Logarithms stop at -100.
  python: [functional]
  autocast: float32

- op: >-
    binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, str
    reduction='mean', Tensor? pos_weight=None) -> Tensor
  doc: binary_cross_entropy of sigmoid(input), without overflow. pos_weight scales positive targets.
  python: [functional]
  autocast: float32
