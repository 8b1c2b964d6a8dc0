# Discrete Fourier transforms. The three primitives work along one dimension, and divide by the
# square root of the signal's length `roots` times.

- defaults: {complex: explicit, python: [fft], autocast: float32}

- op: _fft(Tensor input, int dim, bool inverse, int roots) -> Tensor
  doc: The whole spectrum of a real or complex signal; with inverse, the exponent is positive.
  kind: primitive
  grad: {input: []}
  batch: prepend

- op: _rfft(Tensor input, int dim, int roots) -> Tensor
  doc: The first n / 2 + 1 elements of a real signal's spectrum, which determine the others.
  kind: primitive
  grad: {input: []}
  batch: prepend

- op: _irfft(Tensor input, int dim, SymInt n, int roots) -> Tensor
  doc: The real signal of length n whose spectrum starts with input.
  kind: primitive
  grad: {input: []}
  batch: prepend

- op: fft_fft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: >-
    The spectrum along dim, of input cut or padded with zeros to length n. norm says which direction
    divides by the length: 'backward' (the default) or 'forward', or with 'ortho' both by its square
    root.

- op: fft_ifft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The inverse of fft.

- op: fft_rfft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The first n // 2 + 1 elements of a real signal's fft; the others are their conjugates.

- op: fft_irfft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The inverse of rfft. n is the length of the result, by default even.

- op: fft_hfft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The real spectrum, of length n, of a Hermitian signal whose first half is input.

- op: fft_ihfft(Tensor input, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The inverse of hfft.

- op: fft_fftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: >-
    fft along each of dim, at the lengths s, where -1 stands for the default. dim is by default all,
    or as many of the last as s has lengths.

- op: fft_ifftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: The inverse of fftn.

- op: fft_rfftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: fftn of a real signal, with only the first half of the last of dim.

- op: fft_irfftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: The inverse of rfftn.

- op: fft_hfftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: The real spectrum of a Hermitian signal, of which input holds half along the last of dim.

- op: fft_ihfftn(Tensor input, SymInt[]? s=None, int[]? dim=None, str? norm=None) -> Tensor
  doc: The inverse of hfftn.

- op: fft_fft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: fftn, by default along the last two dimensions.

- op: fft_ifft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: ifftn, by default along the last two dimensions.

- op: fft_rfft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: rfftn, by default along the last two dimensions.

- op: fft_irfft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: irfftn, by default along the last two dimensions.

- op: fft_hfft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: hfftn, by default along the last two dimensions.

- op: fft_ihfft2(Tensor input, SymInt[]? s=None, int[]? dim=[-2, -1], str? norm=None) -> Tensor
  doc: ihfftn, by default along the last two dimensions.

- op: fft_fftfreq(SymInt n, float d=1.0, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: The frequency of each element of the fft of n samples that are d apart.
  factory: true

- op: fft_rfftfreq(SymInt n, float d=1.0, *, DType? dtype=None, Device? device=None) -> Tensor
  doc: The frequency of each element of the rfft of n samples that are d apart.
  factory: true

- op: fft_fftshift(Tensor input, int[]? dim=None) -> Tensor
  doc: A spectrum rolled so that frequency zero is in the middle of dim, or of every dimension.
  autocast: keep

- op: fft_ifftshift(Tensor input, int[]? dim=None) -> Tensor
  doc: The inverse of fftshift.
  autocast: keep
