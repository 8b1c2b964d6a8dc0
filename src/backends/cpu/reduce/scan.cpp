#include <algorithm>
#include <complex>
#include <type_traits>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/reduce/fold.h"
#include "backends/cpu/reduce/lines.h"
#include "schema/reduction.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kColumns = 256;

/// A running value is a double, so that a long float32 sum stays accurate; integers wrap.
template <class T>
using Running = std::conditional_t<std::is_integral_v<T>, uint64_t,
                                   std::conditional_t<std::is_floating_point_v<T>, double, T>>;

/// `next(value, at)` gives the running value after the element at an offset.
template <class T, class Next>
void scan(const Lines& lines, bool reverse, Running<T> start, T* out, Next next) {
  const int64_t n = lines.length;
  const int64_t step = reverse ? -lines.inner : lines.inner;
  lines.for_each(kColumns, 16384, [&](int64_t o, int64_t i, int64_t width) {
    int64_t at = (o * n + (reverse ? n - 1 : 0)) * lines.inner + i;
    if (width == 1) {
      Running<T> value = start;
      for (int64_t k = 0; k < n; ++k, at += step) out[at] = static_cast<T>(value = next(value, at));
      return;
    }
    Running<T> values[kColumns];
    std::fill_n(values, width, start);
    for (int64_t k = 0; k < n; ++k, at += step) {
      for (int64_t j = 0; j < width; ++j) {
        out[at + j] = static_cast<T>(values[j] = next(values[j], at + j));
      }
    }
  });
}

void run_scan(const op::RawScan& a, Outputs out) {
  const bool complex = is_complex(out[0].dtype());
  const DType dtype = complex ? DType::Complex128 : wide_dtype(out[0].dtype());
  const Tensor factors = contiguous_as(a.factors, dtype);
  const Tensor terms = contiguous_as(a.terms, dtype);
  const StagedOutput staged(out[0], dtype);
  const auto scan_as = [&]<class T>(T) {
    using R = Running<T>;
    const T* f = factors.defined() ? static_cast<const T*>(factors.data()) : nullptr;
    const T* t = terms.defined() ? static_cast<const T*>(terms.data()) : nullptr;
    const auto run = [&](auto next) {
      scan(Lines(out[0], a.dim), a.reverse, static_cast<R>(a.start),
           static_cast<T*>(staged.data<void>()), next);
    };
    if (f == nullptr) return run([=](R y, int64_t at) { return y + static_cast<R>(t[at]); });
    if (t == nullptr) return run([=](R y, int64_t at) { return y * static_cast<R>(f[at]); });
    run([=](R y, int64_t at) { return y * static_cast<R>(f[at]) + static_cast<R>(t[at]); });
  };
  complex ? scan_as(std::complex<double>()) : visit_wide(dtype, scan_as);
  staged.commit();
}

}  // namespace

SAMPAN_CPU_KERNEL(RawScan, run_scan);

}  // namespace sampan::cpu
