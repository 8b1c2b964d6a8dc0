# Resizing, warping and rearranging images.

- defaults: {python: [functional]}

- op: >-
    resize_spatial(Tensor input, SymInt[] size, str mode='nearest', bool align_corners=False, bool
    antialias=False, float? scale0=None, float? scale1=None, float? scale2=None) -> Tensor
  doc: >-
    (batch, channels, axes...) resampled to size. mode is 'nearest', 'nearest-exact', 'linear' or
    'cubic'. An axis's scale, if given, places the samples instead of the ratio of the sizes.
  python: [private]

- op: >-
    grid_sample(Tensor input, Tensor grid, str mode='bilinear', str padding_mode='zeros', bool?
    align_corners=None) -> Tensor
  doc: >-
    Images or volumes read at the points of grid, whose last dimension is x, y and maybe z, each from
    -1 to 1. mode is 'bilinear', 'nearest' or 'bicubic', and padding_mode 'zeros', 'border' or
    'reflection'.
  autocast: float32

- op: affine_grid(Tensor theta, SymInt[] size, bool? align_corners=None) -> Tensor
  doc: The grid for grid_sample that the affine maps theta make of an output of shape size.
  autocast: float32

- op: pixel_shuffle(Tensor input, int upscale_factor) -> Tensor
  doc: (..., C * r * r, H, W) rearranged into (..., C, H * r, W * r).
  complex: explicit
  python: [sampan, functional]

- op: pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor
  doc: The inverse of pixel_shuffle.
  complex: explicit
  python: [sampan, functional]

- op: channel_shuffle(Tensor input, int groups) -> Tensor
  doc: Takes one channel from each group in turn.
  complex: explicit
  python: [sampan, functional]

- op: >-
    im2col(Tensor input, int[] kernel_size, int[] dilation=1, int[] padding=0, int[] stride=1) ->
    Tensor
  doc: The windows of images as columns, of shape ([batch,] channels * window, positions).
  complex: explicit
  python: [private]

- op: >-
    col2im(Tensor input, SymInt[] output_size, int[] kernel_size, int[] dilation=1, int[] padding=0,
    int[] stride=1) -> Tensor
  doc: Columns added back into the windows of images, the transpose of taking them out.
  complex: explicit
  python: [private]
