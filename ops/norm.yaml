# Normalisation. The private operations take float32 or float64; the public ones widen half types.

- op: >-
    _row_norm(Tensor input, Tensor? weight, Tensor? bias, int rank, float eps, bool centered) ->
    (Tensor output, Tensor mean, Tensor rstd)
  doc: Layer norm over the last rank dimensions if centered; else RMS norm, which has no mean.
  kind: fused
  first_order: true
  differentiable_outputs: 1
  grad: {input: [input, weight, mean, rstd], weight: [input, weight, mean, rstd],
    bias: [input, weight, mean, rstd]}

- op: >-
    _row_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor? mean, Tensor rstd, int
    rank, bool for_input, bool for_weight, bool for_bias) -> (Tensor input_grad, Tensor weight_grad,
    Tensor bias_grad)
  doc: The gradients of _row_norm that are asked for.
  kind: primitive

- op: >-
    _batch_norm(Tensor input, Tensor? weight, Tensor? bias, float eps) -> (Tensor output, Tensor
    mean, Tensor variance)
  doc: Normalises each channel by its own mean and biased variance.
  kind: fused
  first_order: true
  differentiable_outputs: 1
  grad: {input: [input, weight, mean, variance], weight: [input, weight, mean, variance],
    bias: [input, weight, mean, variance]}

- op: >-
    _frozen_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor mean, Tensor variance,
    float eps) -> Tensor
  doc: Normalises each channel by a given mean and variance, which are constants.
  kind: fused
  first_order: true
  grad: {input: [input, weight, mean, variance], weight: [input, weight, mean, variance],
    bias: [input, weight, mean, variance]}

- op: >-
    _batch_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor mean, Tensor variance,
    float eps, bool frozen, bool for_input, bool for_weight, bool for_bias) -> (Tensor input_grad,
    Tensor weight_grad, Tensor bias_grad)
  doc: The gradients of _batch_norm or _frozen_batch_norm that are asked for.
  kind: primitive

- op: >-
    layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None,
    float eps=1e-05) -> Tensor
  doc: Gives the last dimensions mean 0 and variance 1, then multiplies by weight and adds bias.
  python: [functional]

- op: >-
    rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) ->
    Tensor
  doc: >-
    Divides the last dimensions by their root mean square, then multiplies by weight. By default eps
    is the machine epsilon of the dtype that the arithmetic runs in.
  python: [functional]

- op: >-
    batch_norm(Tensor input, Tensor? running_mean, Tensor? running_var, Tensor? weight=None, Tensor?
    bias=None, bool training=False, float momentum=0.1, float eps=1e-05) -> Tensor
  doc: >-
    Normalises each channel, which is the second dimension. Training uses the batch's statistics and
    moves the running ones towards them; evaluation uses the running ones.
  python: [functional]

- op: >-
    group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float
    eps=1e-05) -> Tensor
  doc: Normalises each sample's groups of channels, then applies a weight and a bias per channel.
  python: [functional]

- op: normalize(Tensor input, float p=2.0, int[]? dim=[1], float eps=1e-12) -> Tensor
  doc: input divided by its p-norm along dim, or by eps where that is larger.
  python: [functional]
  complex: explicit
