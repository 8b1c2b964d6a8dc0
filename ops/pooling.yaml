# Pooling. The primitives take a batch and the spatial size of their result. With no kernel_size the
# windows are adaptive. The rules of the windows are in src/core/window.h.

- op: >-
    _max_pool(Tensor input, int[] kernel_size, int[] stride, int[] padding, int[] dilation, SymInt[]
    size, bool with_indices) -> (Tensor values, Tensor indices)
  doc: >-
    The maximum of each window of float32, float64 or int64, and where in the plane it lies: -1 for
    a window that holds only padding.
  kind: primitive
  grad: {input: [indices]}
  differentiable_outputs: 1
  batch: fold

- op: _pool_select(Tensor input, Tensor indices, SymInt[] size, bool transposed) -> Tensor
  doc: The elements of each plane at the indices that _max_pool gave, or the adjoint of that.
  kind: primitive
  grad: {input: [indices]}
  batch: fold

- op: >-
    _avg_pool(Tensor input, int[] kernel_size, int[] stride, int[] padding, SymInt[] size, bool
    count_include_pad, int? divisor_override, bool transposed) -> Tensor
  doc: The mean of each window of float32 or float64, or the adjoint of that.
  kind: primitive
  grad: {input: []}
  batch: fold

- op: >-
    max_pool1d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[]
    dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each window of input ([batch,] channels, length). NaN wins.
  python: [sampan, functional]

- op: >-
    max_pool1d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0,
    int[] dilation=1, bool ceil_mode=False) -> (Tensor values, Tensor indices)
  doc: max_pool1d, and the position of each first maximum in its flattened plane.
  python: [functional]

- op: >-
    max_pool2d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[]
    dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each window of input ([batch,] channels, height, width). NaN wins.
  python: [sampan, functional]

- op: >-
    max_pool2d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0,
    int[] dilation=1, bool ceil_mode=False) -> (Tensor values, Tensor indices)
  doc: max_pool2d, and the position of each first maximum in its flattened plane.
  python: [functional]

- op: >-
    max_pool3d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[]
    dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each window of input ([batch,] channels, depth, height, width). NaN wins.
  python: [sampan, functional]
  autocast: float32

- op: >-
    max_pool3d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0,
    int[] dilation=1, bool ceil_mode=False) -> (Tensor values, Tensor indices)
  doc: max_pool3d, and the position of each first maximum in its flattened plane.
  python: [functional]

- op: >-
    avg_pool1d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool
    ceil_mode=False, bool count_include_pad=True) -> Tensor
  doc: The mean of each window of input ([batch,] channels, length).
  python: [functional]

- op: >-
    avg_pool2d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool
    ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  doc: The mean of each window of input ([batch,] channels, height, width).
  python: [functional]

- op: >-
    avg_pool3d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool
    ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  doc: The mean of each window of input ([batch,] channels, depth, height, width).
  python: [functional]
  autocast: float32

- op: adaptive_avg_pool1d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The means of windows that divide (length) into output_size parts.
  python: [functional]

- op: adaptive_max_pool1d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The maxima of windows that divide (length) into output_size parts.
  python: [functional]

- op: >-
    adaptive_max_pool1d_with_indices(Tensor input, SymInt[] output_size) -> (Tensor values, Tensor
    indices)
  doc: adaptive_max_pool1d, and the position of each first maximum in its flattened plane.
  python: [functional]

- op: adaptive_avg_pool2d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The means of windows that divide (height, width) into output_size parts.
  python: [functional]

- op: adaptive_max_pool2d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The maxima of windows that divide (height, width) into output_size parts.
  python: [functional]

- op: >-
    adaptive_max_pool2d_with_indices(Tensor input, SymInt[] output_size) -> (Tensor values, Tensor
    indices)
  doc: adaptive_max_pool2d, and the position of each first maximum in its flattened plane.
  python: [functional]

- op: adaptive_avg_pool3d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The means of windows that divide (depth, height, width) into output_size parts.
  python: [functional]
  autocast: float32

- op: adaptive_max_pool3d(Tensor input, SymInt[] output_size) -> Tensor
  doc: The maxima of windows that divide (depth, height, width) into output_size parts.
  python: [functional]
  autocast: float32

- op: >-
    adaptive_max_pool3d_with_indices(Tensor input, SymInt[] output_size) -> (Tensor values, Tensor
    indices)
  doc: adaptive_max_pool3d, and the position of each first maximum in its flattened plane.
  python: [functional]
