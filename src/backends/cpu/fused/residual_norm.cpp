// Bias, dropout, residual and norm. A group of rows goes through every step while it is in the
// cache.
#include "backends/cpu/elements.h"
#include "backends/cpu/fused/runs.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/random/philox.h"
#include "schema/fused.h"

#define SAMPAN_SIMD_FILE "backends/cpu/fused/residual_norm.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/norm/blocks-inl.h"
#include "backends/cpu/norm/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// The terms of the sum that is normalised.
template <class T>
struct Summands {
  template <class Args>
  Summands(const Args& a, Flat kept)
      : input(Flat::reading(a.input)),
        residual(Flat::reading(a.residual)),
        kept(std::move(kept)),
        bias(a.bias),
        n(a.input.extent(-1)),
        scale(a.scale),
        alpha(a.alpha) {}

  Flat input;
  Flat residual;
  Flat kept;
  Elements<T> bias;
  int64_t n;
  double scale;
  double alpha;
};

/// One thread's means of adding them up.
template <class T>
class Adder {
 public:
  Adder(const Summands<T>& terms, int64_t capacity)
      : input(terms.input, capacity), residual(terms.residual, capacity), terms_(terms) {}

  /// Writes the `count` elements from `first` on, whose mask is `kept` or null.
  void add(int64_t first, int64_t count, const T* kept, T* sum) const {
    const T* const x = input.read(first, count);
    const T* const r = residual.read(first, count);
    const T* const bias = terms_.bias.data();
    const Vec<T> scale = splat<T>(terms_.scale);
    const Vec<T> alpha = splat<T>(terms_.alpha);
    for (int64_t start = 0; start < count; start += terms_.n) {
      sweep<T>(terms_.n, [&](auto at) SAMPAN_BODY {
        Vec<T> v = at.load(x + start);
        if (bias != nullptr) v = v + at.load(bias);
        v = v * (kept != nullptr ? at.load(kept + start) * scale : scale);
        if (r != nullptr) v = v + at.load(r + start) * alpha;
        at.store(v, sum + start);
      });
    }
  }

  Run<T> input;
  Run<T> residual;

 private:
  const Summands<T>& terms_;
};

template <class T>
void forward(const op::RawResidualNorm& a, Outputs out) {
  const Summands<T> terms(a, Flat::writing(out[5]));
  const Elements<T> weight(a.weight);
  const Elements<T> shift(a.shift);
  const Flat outputs = Flat::writing(out[0]);
  const Flat sums = Flat::writing(out[1]);
  const int64_t n = terms.n;
  const NormRows<T> norm{n, weight.data(), mutable_data_or_null<T>(out[2]),
                         mutable_data_or_null<T>(out[4])};
  T* const variance = mutable_data_or_null<T>(out[3]);
  const Generator::Key key = a.key.defined() ? key_in(a.key) : Generator::Key{};
  const auto run = [&](int64_t begin, int64_t end) HWY_ATTR {
    const int64_t group = norm.group();
    const Adder<T> adder(terms, group * n);
    const Run<T> kept(terms.kept, group * n);
    const Run<T> output(outputs, group * n, Quantizer::of(a));
    const Run<T> sum(sums, group * n);
    const Scratch<T> unreturned(a.returns_sum ? 0 : group * n);
    for (int64_t row = begin; row < end; row += group) {
      const int64_t rows = std::min(group, end - row);
      const int64_t first = row * n;
      const int64_t count = rows * n;
      if (terms.kept.is_present()) {
        draw_kept(key, a.p, first, count, reinterpret_cast<bool*>(terms.kept.at(first)));
      }
      T* const h = a.returns_sum ? sum.place(first) : unreturned.data();
      adder.add(first, count, kept.read(first, count), h);
      // A half type's sum comes back rounded.
      sum.write(first, count);
      sum.read(first, count);
      if (norm.rstd == nullptr) std::copy_n(h, count, output.place(first));
      for (int64_t i = 0; i < rows && norm.rstd != nullptr; ++i) {
        const T spread = norm.measure(h + i * n, row + i, a.eps);
        if (variance != nullptr) variance[row + i] = spread;
      }
      for (int64_t i = 0; i < rows && norm.rstd != nullptr; ++i) {
        const T* const next_input = adder.input.upcoming(first + count + i * n);
        const T* const next_residual =
            terms.residual.is_present() ? adder.residual.upcoming(first + count + i * n) : h;
        T* const y = output.place(first) + i * n;
        norm.forward(h + i * n, row + i, shift.data(), [=](auto at, Vec<T> v) SAMPAN_BODY {
          at.prefetch(next_input);
          at.prefetch(next_residual);
          at.store(v, y);
        });
      }
      output.write(first, count);
    }
  };
  parallel_for(a.input.count() / n, ceil_div(kNormGrain, n), run);
}

/// Passes the gradient of one row of the sum on to its terms. Any pointer may be null.
template <class T>
struct Spreader {
  template <class At>
  HWY_INLINE void operator()(At at, Vec<T> dh) const {
    at.prefetch(upcoming[0]);
    at.prefetch(upcoming[1]);
    if (sum_grad != nullptr) dh = dh + at.load(sum_grad);
    if (residual_grad != nullptr) at.store(dh * alpha, residual_grad);
    const Vec<T> dx = dh * (kept != nullptr ? at.load(kept) * scale : scale);
    if (input_grad != nullptr) at.store(dx, input_grad);
    if (bias_grad != nullptr) at.store(dx + at.load(bias_grad), bias_grad);
  }

  Vec<T> scale;
  Vec<T> alpha;
  const T* sum_grad;
  const T* kept;
  T* input_grad;
  T* residual_grad;
  T* bias_grad;
  const T* upcoming[2];
};

template <class T>
T* advanced(T* pointer, int64_t count) {
  return pointer != nullptr ? pointer + count : nullptr;
}

template <class T>
void backward(const op::RawResidualNormBackward& a, Outputs out) {
  const Summands<T> terms(a, Flat::reading(a.kept));
  const int64_t n = terms.n;
  const MeasuredRows<T> norm(n, a.weight, a.mean, a.rstd);
  const Flat flats[] = {Flat::reading(a.grad), Flat::reading(a.sum_grad), Flat::reading(a.sum),
                        Flat::writing(out[0]), Flat::writing(out[2])};
  const bool through_norm = a.grad.defined() && a.rstd.defined();
  const bool rebuilds = through_norm && !a.sum.defined();
  const bool for_sum = a.for_input || a.for_bias || a.for_residual;
  const auto run = [&](int64_t begin, int64_t end, T* const* totals) HWY_ATTR {
    const int64_t group = norm.rows.group();
    const Adder<T> adder(terms, rebuilds ? group * n : 0);
    const Run<T> kept(terms.kept, group * n);
    const Run<T> grad(flats[0], group * n);
    const Run<T> sum_grad(flats[1], group * n);
    const Run<T> sum(flats[2], group * n);
    const Run<T> input_grad(flats[3], group * n);
    const Run<T> residual_grad(flats[4], group * n);
    const Scratch<T> rebuilt(rebuilds ? group * n : 0);
    for (int64_t row = begin; row < end; row += group) {
      const int64_t first = row * n;
      const int64_t count = std::min(group, end - row) * n;
      const T* const mask = kept.read(first, count);
      if (rebuilds) adder.add(first, count, mask, rebuilt.data());
      const T* const h = through_norm && !rebuilds ? sum.read(first, count) : rebuilt.data();
      const T* const g = grad.read(first, count);
      const T* const direct = sum_grad.read(first, count);
      for (int64_t start = 0, i = row; start < count; start += n, ++i) {
        const int64_t next = first + count + start;
        const Spreader<T> spread{splat<T>(a.scale),
                                 splat<T>(a.alpha),
                                 advanced(direct, start),
                                 advanced(mask, start),
                                 advanced(input_grad.place(first), start),
                                 advanced(residual_grad.place(first), start),
                                 totals[0],
                                 {(g != nullptr ? grad : sum_grad).upcoming(next),
                                  (a.sum.defined() ? sum : adder.input).upcoming(next)}};
        if (through_norm) {
          norm.rows.backward(h + start, g + start, i, totals[1], totals[2], for_sum, spread);
        } else {
          sweep<T>(n, [&](auto at) SAMPAN_BODY {
            spread(at, g != nullptr ? at.load(g + start) : splat<T>(0));
          });
        }
      }
      input_grad.write(first, count);
      residual_grad.write(first, count);
    }
  };
  sum_rows_into<T>({out[1], out[3], out[4]}, a.input.count() / n, n, run);
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts(const op::RawResidualNorm& a) { return a.input.count() > 0; }

void run_forward(const op::RawResidualNorm& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(forward, a.input.dtype())(a, out);
}

void run_backward(const op::RawResidualNormBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(backward, a.input.dtype())(a, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawResidualNorm, run_forward, accepts);
SAMPAN_CPU_KERNEL(RawResidualNormBackward, run_backward);

}  // namespace sampan::cpu
#endif
