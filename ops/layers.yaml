# Less common activations and layers.

- defaults: {python: [functional]}

- op: prelu(Tensor input, Tensor weight) -> Tensor
  doc: input, times its channel's weight where it is not positive.
  python: [sampan, functional]
  autocast: lower

- op: selu(Tensor input) -> Tensor
  doc: elu, with the constants that keep a mean of 0 and a variance of 1.
  python: [sampan, functional]

- op: celu(Tensor input, float alpha=1.0) -> Tensor
  doc: input where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere.
  python: [sampan, functional]

- op: softsign(Tensor input) -> Tensor
  doc: input / (1 + abs(input)).
  complex: explicit

- op: tanhshrink(Tensor input) -> Tensor
  doc: input - tanh(input).
  complex: explicit

- op: softshrink(Tensor input, float lambd=0.5) -> Tensor
  doc: input moved towards zero by lambd, and no further.

- op: hardshrink(Tensor input, float lambd=0.5) -> Tensor
  doc: input, with zeros where it is within lambd of zero.
  python: [sampan, Tensor, functional]

- op: threshold(Tensor input, Scalar threshold, Scalar value) -> Tensor
  doc: input, with value where it does not exceed threshold.
  python: [sampan, functional]

- op: bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor
  doc: input1 @ weight[k] @ input2 + bias[k] for each output feature k.
  python: [sampan, functional]
  autocast: lower

- op: >-
    instance_norm(Tensor input, Tensor? running_mean=None, Tensor? running_var=None, Tensor?
    weight=None, Tensor? bias=None, bool use_input_stats=True, float momentum=0.1, float eps=1e-05)
    -> Tensor
  doc: Normalises each channel of each sample. Running statistics follow the batch's average.

- op: >-
    local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0) ->
    Tensor
  doc: input / (k + alpha * the mean square of size neighbouring channels) ** beta.

- op: max_unpool(Tensor input, Tensor indices, SymInt[] output_size) -> Tensor
  doc: >-
    Zeros whose last dimensions are output_size, with input at the positions that max pooling gave.
  python: [private]

- op: >-
    embedding_bag(Tensor input, Tensor weight, Tensor? offsets=None, float? max_norm=None, float
    norm_type=2.0, bool scale_grad_by_freq=False, str mode='mean', bool sparse=False, Tensor?
    per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None) -> Tensor
  doc: >-
    The 'sum', 'mean' or 'max' of the embeddings in each bag, without those of padding_idx. A bag is
    a row of input, or the part of a vector from an offset on. An empty bag gives zeros.

- op: >-
    fractional_max_pool(Tensor input, int[] kernel_size, SymInt[] output_size, Tensor samples) ->
    (Tensor values, Tensor indices)
  doc: >-
    Max pooling with windows spread almost evenly (Graham, 2014). samples has a number from 0 to 1
    for each sample, channel and axis, which places them.
  python: [private]

- op: >-
    fake_quantize_per_tensor_affine(Tensor input, Operand scale, Operand zero_point, int quant_min,
    int quant_max) -> Tensor
  doc: >-
    input rounded to the nearest of (q - zero_point) * scale for the integers q in the range. The
    gradient passes straight through inside the range.
  python: [sampan]

- op: >-
    fake_quantize_per_channel_affine(Tensor input, Tensor scale, Tensor zero_point, int axis, int
    quant_min, int quant_max) -> Tensor
  doc: The same, with a scale and a zero point for each slice along axis.
  python: [sampan]
