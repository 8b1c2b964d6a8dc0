// Fourier transforms by the vendor's library, or else with a pass for each factor of the length. A
// large prime factor makes its pass slow, since each element then adds up that many terms.
#include "schema/fft.h"

#include <cmath>
#include <numbers>

#include "backends/gpu/kernel.h"

namespace sampan::gpu {
namespace {

int64_t next_radix(int64_t rest) {
  for (const int64_t radix : {8, 4}) {
    if (rest % radix == 0) return radix;
  }
  for (int64_t radix = 2; radix * radix <= rest; ++radix) {
    if (rest % radix == 0) return radix;
  }
  return rest;
}

/// Along the last dimension.
void transform_by_vendor(FourierLibrary& library, const Array& out, const Array& input, int64_t n,
                         bool inverse, double scale) {
  const bool to_real = !is_complex(out.dtype());
  const bool is_halved = out.size(-1) < n;
  const DType given = is_halved ? real_dtype(out.dtype()) : complex_dtype(out.dtype());
  const bool suits = input.is_packed() && input.dtype() == given && !to_real;
  const Array source = suits ? input : input.converted(given);
  if (to_real) {
    // The library's result is undefined unless the elements that are their own mirror are real.
    const Array imaginary = source.parts().narrowed(-1, 1, 1);
    copy(imaginary.narrowed(-2, 0, 1), Array::number(0));
    if (n % 2 == 0) copy(imaginary.narrowed(-2, n / 2, 1), Array::number(0));
  }
  const Array result = out.is_packed() ? out : Array::temporary(out.sizes, out.dtype());
  library.transform(result, source, n, inverse);
  if (scale == 1 && result.data == out.data) return;
  apply(Function::Mul, kernel_dtype(out.dtype()), out.parts(),
        {result.parts(), Array::number(scale)});
}

/// Of length n. `out` gets the first elements, or only their real parts.
void transform(const Array& out, const Array& input, int64_t dim, int64_t n, bool inverse,
               int64_t roots) {
  const auto length = static_cast<double>(n);
  const double scale = std::pow(length, -0.5 * static_cast<double>(roots));
  const bool suits_vendor = n > 1 && !is_half(out.dtype());
  if (FourierLibrary* library = suits_vendor ? current_driver().transforms() : nullptr) {
    return transform_by_vendor(*library, out.transposed(dim), input.transposed(dim), n, inverse,
                               scale);
  }
  const Array unit_roots = Array::temporary(n, DType::Complex128);
  const Complex<double> angle{0, (inverse ? 2 : -2) * std::numbers::pi / length};
  apply(Function::Mul, DType::Complex128, unit_roots,
        {Array::positions(n, {1}), Array::number(angle)});
  apply(Function::Exp, DType::Complex128, unit_roots, unit_roots);

  const Ints sizes = out.narrowed(dim, 0, n).sizes;
  Array spare[2];
  Array x = input;
  int64_t span = 1;
  for (size_t pass = 0; pass == 0 || span < n; ++pass) {
    const int64_t radix = next_radix(n / span);
    const bool last = span * radix == n;
    if (!last && pass < 2) spare[pass] = Array::temporary(sizes, DType::Complex128);
    const Array& to = last ? out : spare[pass % 2];
    Launch launch("complex fft", "fft", DType::Complex128, sizes,
                  {{"out", to},
                   {"x", x},
                   {"roots", unit_roots.padded(dim < 0 ? -1 - dim : x.rank() - 1 - dim)}});
    launch.integer("span", span).integer("radix", radix).integer("total", n);
    launch.integer("given", x.size(dim));
    launch.real("scale", last ? scale : 1);
    launch.run_along(dim, to.size(dim));
    x = to;
    span *= radix;
  }
}

void run_fft(const op::RawFft& a, Outputs out) {
  transform(out[0], a.input, a.dim, a.input.extent(a.dim), a.inverse, a.roots);
}

void run_rfft(const op::RawRfft& a, Outputs out) {
  transform(out[0], a.input, a.dim, a.input.extent(a.dim), false, a.roots);
}

void run_irfft(const op::RawIrfft& a, Outputs out) {
  transform(out[0], a.input, a.dim, a.n.value(), true, a.roots);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawFft, run_fft);
SAMPAN_GPU_KERNEL(RawRfft, run_rfft);
SAMPAN_GPU_KERNEL(RawIrfft, run_irfft);

}  // namespace sampan::gpu
