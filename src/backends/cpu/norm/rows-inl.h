// Layer norm of one row, and RMS norm, which is the same with a mean of zero. Include after simd.h.

#if defined(SAMPAN_NORM_ROWS) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_NORM_ROWS
#undef SAMPAN_NORM_ROWS
#else
#define SAMPAN_NORM_ROWS
#endif

#include "backends/cpu/elements.h"
#include "backends/cpu/norm/moments.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE Moments shifted_moments(const T* x, int64_t n, T shift) {
  const auto [sum, squares] = sweep_sums<T, 2>(n, [=](auto at) SAMPAN_BODY {
    const Vec<T> deviation = hn::Sub(at.load(x), splat<T>(shift));
    return Terms<T, 2>{deviation, hn::Mul(deviation, deviation)};
  });
  return {shift, sum, squares, static_cast<double>(n)};
}

template <class T>
HWY_INLINE Moments row_moments(const T* x, int64_t n, bool centered) {
  if (centered) {
    const Moments rough = shifted_moments<T>(x, n, 0);
    return rough.accurate() ? rough : shifted_moments(x, n, static_cast<T>(rough.mean()));
  }
  const auto [squares] = sweep_sums<T, 1>(
      n, [=](auto at) SAMPAN_BODY { return Terms<T, 1>{hn::Mul(at.load(x), at.load(x))}; });
  return {0, 0, squares, static_cast<double>(n)};
}

/// The rows of one call. `mean` is null for RMS norm, and `weight` where there is none.
template <class T>
struct NormRows {
  /// Fills in a row's statistics, and returns its variance.
  HWY_INLINE T measure(const T* x, int64_t row, double eps) const {
    const Moments moments = row_moments(x, n, mean != nullptr);
    if (mean != nullptr) mean[row] = static_cast<T>(moments.mean());
    rstd[row] = 1 / std::sqrt(static_cast<T>(moments.variance() + eps));
    return static_cast<T>(moments.variance());
  }

  /// Hands `emit(at, value)` the normalised row, times the weight, plus `bias` unless that is null.
  template <class Emit>
  HWY_INLINE void forward(const T* x, int64_t row, const T* bias, Emit emit) const {
    const Vec<T> middle = splat<T>(mean != nullptr ? mean[row] : 0);
    const Vec<T> scale = splat<T>(rstd[row]);
    const T* const gain = weight;
    sweep<T>(n, [&](auto at) SAMPAN_BODY {
      Vec<T> v = hn::Mul(hn::Sub(at.load(x), middle), scale);
      if (gain != nullptr) v = hn::Mul(v, at.load(gain));
      if (bias != nullptr) v = hn::Add(v, at.load(bias));
      emit(at, v);
    });
  }

  /// Adds the row's share to the weight's and the bias's gradients, where those are not null. With
  /// `for_input`, hands `emit(at, value)` the gradient of x.
  template <class Emit>
  HWY_INLINE void backward(const T* x, const T* g, int64_t row, T* weight_grad, T* bias_grad,
                           bool for_input, Emit emit) const {
    const Vec<T> middle = splat<T>(mean != nullptr ? mean[row] : 0);
    const Vec<T> scale = splat<T>(rstd[row]);
    const T* const gain = weight;
    const auto normal = [&](auto at)
                            SAMPAN_BODY { return hn::Mul(hn::Sub(at.load(x), middle), scale); };
    const auto weighted = [&](auto at) SAMPAN_BODY {
      return gain != nullptr ? hn::Mul(at.load(g), at.load(gain)) : at.load(g);
    };
    const auto [sum, dot] = sweep_sums<T, 2>(n, [&](auto at) SAMPAN_BODY {
      const Vec<T> v = normal(at);
      const Vec<T> dy = at.load(g);
      const Vec<T> dv = weighted(at);
      if (weight_grad != nullptr) at.store(hn::MulAdd(dy, v, at.load(weight_grad)), weight_grad);
      if (bias_grad != nullptr) at.store(hn::Add(dy, at.load(bias_grad)), bias_grad);
      return Terms<T, 2>{dv, hn::Mul(dv, v)};
    });
    if (!for_input) return;
    const double share = 1 / static_cast<double>(n);
    const Vec<T> level = splat<T>(mean != nullptr ? sum * share : 0);
    const Vec<T> slope = splat<T>(dot * share);
    sweep<T>(n, [&](auto at) SAMPAN_BODY {
      emit(at, hn::Mul(hn::NegMulAdd(normal(at), slope, hn::Sub(weighted(at), level)), scale));
    });
  }

  /// Short rows are taken this many at a time, so that their square roots and divisions overlap.
  int64_t group() const { return ceil_div(512, n); }

  int64_t n;
  const T* weight;
  /// Only measure() writes these.
  T* mean;
  T* rstd;
};

/// Rows whose statistics the forward pass left in tensors.
template <class T>
struct MeasuredRows {
  MeasuredRows(int64_t n, const Tensor& weight, const Tensor& mean, const Tensor& rstd)
      : held{Elements<T>(weight), Elements<T>(mean), Elements<T>(rstd)},
        rows{n, held[0].data(), const_cast<T*>(held[1].data()), const_cast<T*>(held[2].data())} {}

  Elements<T> held[3];
  NormRows<T> rows;
};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_NORM_ROWS
