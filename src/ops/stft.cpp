#include "schema/stft.h"

#include <limits>
#include <numbers>

#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/fft.h"
#include "sampan/ops/padding.h"
#include "schema/check.h"
#include "schema/copy.h"

namespace sampan::op {
namespace {

/// The checked arguments that stft and istft share.
struct Framing {
  template <class Args>
  explicit Framing(const Args& a)
      : hop(a.hop_length.value_or(a.n_fft / 4)),
        width(a.win_length.value_or(a.n_fft)),
        margin((a.n_fft - width) / 2),
        norm(a.normalized ? "ortho" : "backward") {
    SAMPAN_CHECK(a.n_fft > 0 && hop > 0, RuntimeError,
                 "n_fft and hop_length must be positive, but they are {} and {}", a.n_fft, hop);
    SAMPAN_CHECK(width > 0 && width <= a.n_fft, RuntimeError,
                 "win_length must be from 1 to n_fft={}, but it is {}", a.n_fft, width);
    SAMPAN_CHECK(!a.window.defined() || a.window.shape() == ShapeRef({width}), RuntimeError,
                 "the window must have shape [{}], which is win_length, but it has {}", width,
                 a.window.shape());
    window =
        a.window.defined() ? a.window : new_ones(a.input, {width}, real_dtype(a.input.dtype()));
    if (width < a.n_fft) window = pad(window, {margin, a.n_fft - width - margin});
  }

  int64_t hop;
  int64_t width;
  /// The zeros that come before the given window.
  int64_t margin;
  std::string_view norm;
  /// n_fft long.
  Tensor window;
};

/// The sum of frames (..., count, length), each `hop` after the last.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  Shape shape = frames.shape().drop_last(2);
  shape.push_back((frames.size(-2) - 1) * hop + frames.size(-1));
  return _window_put(new_zeros(frames, shape), frames, {hop, 1}, 0, true);
}

/// `shape` of each element's position from 0 to 1, computed in float64.
template <class Args, class Function>
Tensor make_window(const Args& a, Function shape) {
  const SymInt n = a.window_length;
  const DType dtype = a.dtype.value_or(get_default_dtype());
  SAMPAN_CHECK(n >= 0, RuntimeError, "window_length cannot be negative, but it is {}", n);
  SAMPAN_CHECK(is_floating(dtype), RuntimeError, "dtype must be floating-point, but it is {}",
               dtype);
  if (n <= 1) return ones({n}, dtype, a.device);
  return to(shape(arange(n, DType::Float64, a.device) / (a.periodic ? n : n - 1)), dtype);
}

Tensor cosine(const Tensor& position, int64_t periods) {
  return cos(position * (2 * std::numbers::pi * static_cast<double>(periods)));
}

}  // namespace

Tensor Stft::composite() const {
  SAMPAN_CHECK(
      is_inexact(input.dtype()) && (input.dim() == 1 || input.dim() == 2), RuntimeError,
      "expected a floating-point or complex tensor ([batch,] length), but got {} of shape {}",
      input.dtype(), input.shape());
  const Framing framing(*this);
  const bool real = !is_complex(input.dtype()) && !is_complex(framing.window.dtype());
  SAMPAN_CHECK(return_complex || !real, RuntimeError,
               "a real input needs return_complex; True is usually what is wanted");
  SAMPAN_CHECK(real || !onesided.value_or(false), RuntimeError,
               "the spectrum of a complex input or window cannot be onesided");
  SAMPAN_CHECK(!center || !align_to_window, RuntimeError, "align_to_window needs center=False");

  Tensor signal = input;
  if (center) {
    signal = squeeze(pad(unsqueeze(input, 0), {n_fft / 2, n_fft / 2}, pad_mode), {0});
  } else if (align_to_window.value_or(false)) {
    signal = pad(input, {framing.margin, n_fft - framing.width - framing.margin});
  }
  SAMPAN_CHECK(signal.size(-1) >= n_fft, RuntimeError,
               "a signal of length {} is shorter than a frame of n_fft={}", input.size(-1), n_fft);
  const Tensor frames = unfold(signal, -1, n_fft, framing.hop) * framing.window;
  const auto transform = onesided.value_or(real) ? fft_rfft : fft_fft;
  const Tensor spectra = transpose(transform(frames, {}, -1, framing.norm), -1, -2);
  return return_complex.value_or(true) ? spectra : view_as_real(spectra);
}

Tensor Istft::composite() const {
  SAMPAN_CHECK(is_complex(input.dtype()) && (input.dim() == 2 || input.dim() == 3), RuntimeError,
               "expected a complex tensor ([batch,] frequencies, frames), but got {} of shape {}",
               input.dtype(), input.shape());
  const Framing framing(*this);
  const bool half = onesided.value_or(input.size(-2) != n_fft);
  SAMPAN_CHECK(input.size(-2) == (half ? n_fft / 2 + 1 : n_fft) && input.size(-1) > 0, RuntimeError,
               "with n_fft={}, expected {} frequencies and at least one frame, but the shape is {}",
               n_fft, half ? n_fft / 2 + 1 : n_fft, input.shape());
  SAMPAN_CHECK(framing.hop <= framing.width, RuntimeError,
               "hop_length={} skips samples between windows of win_length={}", framing.hop,
               framing.width);
  SAMPAN_CHECK(!return_complex || !half, RuntimeError,
               "a onesided spectrum cannot give a complex signal");
  SAMPAN_CHECK(return_complex || !is_complex(framing.window.dtype()), RuntimeError,
               "a complex window needs return_complex=True");
  SAMPAN_CHECK(length.value_or(0) >= 0, RuntimeError, "length cannot be negative, but it is {}",
               *length);

  const auto transform = return_complex ? fft_ifft : fft_irfft;
  const Tensor frames = transform(transpose(input, -1, -2), n_fft, -1, framing.norm);
  const Tensor weighted = overlap_add(frames * conj(framing.window), framing.hop);
  const Tensor envelope =
      overlap_add(expand(square(abs(framing.window)), {input.size(-1), n_fft}), framing.hop);

  const int64_t start = center ? n_fft / 2 : 0;
  const SymInt covered = envelope.size(0) - start;
  const SymInt wanted = length.value_or(covered - start);
  const SymInt kept = wanted < covered ? wanted : covered;
  const Tensor divisor =
      _in_range(narrow(envelope, 0, start, kept), 1e-11, std::numeric_limits<double>::infinity(),
                "the sums of the overlapping windows' squares");
  const Tensor signal = narrow(weighted, -1, start, kept) / divisor;
  return wanted == kept ? signal : pad(signal, {0, wanted - kept});
}

Tensor HannWindow::composite() const {
  return hamming_window(window_length, periodic, 0.5, 0.5, dtype, device);
}

Tensor HammingWindow::composite() const {
  return make_window(*this, [&](const Tensor& x) { return alpha - cosine(x, 1) * beta; });
}

Tensor BlackmanWindow::composite() const {
  return make_window(
      *this, [](const Tensor& x) { return cosine(x, 2) * 0.08 + 0.42 - cosine(x, 1) * 0.5; });
}

Tensor BartlettWindow::composite() const {
  return make_window(*this, [](const Tensor& x) { return 1 - abs(x * 2 - 1); });
}

}  // namespace sampan::op
