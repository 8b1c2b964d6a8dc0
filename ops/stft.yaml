# Short-time Fourier transforms, and the windows for them.

- op: >-
    stft(Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None,
    bool center=True, str pad_mode='reflect', bool normalized=False, bool? onesided=None, bool?
    return_complex=None, bool? align_to_window=None) -> Tensor
  doc: >-
    The spectra ([batch,] frequencies, frames) of windowed frames of input ([batch,] length), each
    n_fft long and hop_length (n_fft // 4) after the last. With center, input is padded so that
    frame t is centered on sample t * hop_length. A real input needs return_complex.
  complex: explicit
  autocast: float32

- op: >-
    istft(Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None,
    bool center=True, bool normalized=False, bool? onesided=None, SymInt? length=None, bool
    return_complex=False) -> Tensor
  doc: >-
    The signal whose stft is nearest to input, cut or padded with zeros to length. The windows must
    overlap so that no sample is lost.
  complex: explicit

- op: >-
    hann_window(SymInt window_length, bool periodic=True, *, DType? dtype=None, Device? device=None)
    -> Tensor
  doc: >-
    A raised cosine. A periodic window is a symmetric one that is longer by one, without its last
    element.
  python: [sampan]
  factory: true

- op: >-
    hamming_window(SymInt window_length, bool periodic=True, float alpha=0.54, float beta=0.46, *,
    DType? dtype=None, Device? device=None) -> Tensor
  doc: alpha - beta * cos over one period; periodic is as in hann_window.
  python: [sampan]
  factory: true

- op: >-
    blackman_window(SymInt window_length, bool periodic=True, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: Blackman's sum of three cosines; periodic is as in hann_window.
  python: [sampan]
  factory: true

- op: >-
    bartlett_window(SymInt window_length, bool periodic=True, *, DType? dtype=None, Device?
    device=None) -> Tensor
  doc: A triangle from 0 to 1 and back; periodic is as in hann_window.
  python: [sampan]
  factory: true
