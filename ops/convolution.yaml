# Convolution. The three primitives are each other's derivatives. They take batches of one floating
# dtype, the padding before each axis, and the spatial size of their result; whatever lies outside a
# tensor counts as zero. Half types are summed in float32.

- defaults: {complex: explicit}

- op: >-
    _convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[]
    dilation, int groups, SymInt[] size, MemoryFormat format) -> Tensor
  doc: The cross-correlation of input with weight, plus bias.
  kind: primitive
  grad: {input: [weight], weight: [input], bias: []}
  batch: custom
  complex: holomorphic

- op: >-
    _transposed_convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding,
    int[] dilation, int groups, SymInt[] size, MemoryFormat format) -> Tensor
  doc: The adjoint of _convolution in its input, plus bias.
  kind: primitive
  grad: {input: [weight], weight: [input], bias: []}
  batch: custom
  complex: holomorphic

- op: >-
    _convolution_weight(Tensor input, Tensor output, int[] stride, int[] padding, int[] dilation,
    int groups, SymInt[] size, MemoryFormat format) -> Tensor
  doc: The adjoint of _convolution in its weight, applied to output.
  kind: primitive
  grad: {input: [output], output: [input]}
  batch: custom
  complex: holomorphic

- op: >-
    conv1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[]
    dilation=1, int groups=1) -> Tensor
  doc: >-
    Slides weight (out_channels, in_channels / groups, length) over input ([batch,] in_channels,
    length), without flipping it.
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv1d.named(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str
    padding='valid', int[] dilation=1, int groups=1) -> Tensor
  doc: The same with no padding ('valid'), or with as much as keeps the size ('same').
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[]
    dilation=1, int groups=1) -> Tensor
  doc: >-
    Slides weight (out_channels, in_channels / groups, height, width) over input ([batch,]
    in_channels, height, width), without flipping it.
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv2d.named(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str
    padding='valid', int[] dilation=1, int groups=1) -> Tensor
  doc: The same with no padding ('valid'), or with as much as keeps the size ('same').
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[]
    dilation=1, int groups=1) -> Tensor
  doc: >-
    Slides weight (out_channels, in_channels / groups, depth, height, width) over input ([batch,]
    in_channels, depth, height, width), without flipping it.
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv3d.named(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str
    padding='valid', int[] dilation=1, int groups=1) -> Tensor
  doc: The same with no padding ('valid'), or with as much as keeps the size ('same').
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[]
    padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) -> Tensor
  doc: The adjoint of conv1d, with weight (in_channels, out_channels / groups, length).
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv_transpose2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[]
    padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) -> Tensor
  doc: The adjoint of conv2d, with weight (in_channels, out_channels / groups, height, width).
  python: [sampan, functional]
  autocast: lower

- op: >-
    conv_transpose3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[]
    padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) -> Tensor
  doc: >-
    The adjoint of conv3d, with weight (in_channels, out_channels / groups, depth, height, width).
  python: [sampan, functional]
  autocast: lower
