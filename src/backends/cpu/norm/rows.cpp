// Layer norm and RMS norm. Each row comes from memory once: the pass that writes it finds it in the
// cache, and fetches the next.
#include "backends/cpu/elements.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "runtime/parallel.h"
#include "schema/norm.h"

#define SAMPAN_SIMD_FILE "backends/cpu/norm/rows.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/norm/blocks-inl.h"
#include "backends/cpu/norm/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

int64_t row_length(const Tensor& input, int64_t rank) {
  return product(input.shape().last(rank)).value();
}

template <class T>
void forward(const op::RawRowNorm& a, Outputs out) {
  const Elements<T> weight(a.weight);
  const Elements<T> bias(a.bias);
  const int64_t n = row_length(a.input, a.rank);
  const NormRows<T> norm{n, weight.data(), mutable_data_or_null<T>(out[1]),
                         out[2].mutable_data<T>()};
  const T* const input = a.input.data<T>();
  T* const output = out[0].mutable_data<T>();
  parallel_for(out[2].count(), ceil_div(kNormGrain, n), [&](int64_t begin, int64_t end) HWY_ATTR {
    const int64_t group = norm.group();
    for (int64_t first = begin; first < end; first += group) {
      const int64_t last = std::min(end, first + group);
      for (int64_t row = first; row < last; ++row) norm.measure(input + row * n, row, a.eps);
      for (int64_t row = first; row < last; ++row) {
        const T* const next = input + (row + group) * n;
        T* const y = output + row * n;
        norm.forward(input + row * n, row, bias.data(), [=](auto at, Vec<T> v) SAMPAN_BODY {
          at.prefetch(next);
          at.prefetch(y + group * n);
          at.store(v, y);
        });
      }
    }
  });
}

template <class T>
void backward(const op::RawRowNormBackward& a, Outputs out) {
  const Elements<T> grad(a.grad);
  const Elements<T> input(a.input);
  const int64_t n = row_length(a.input, a.rank);
  const MeasuredRows<T> norm(n, a.weight, a.mean, a.rstd);
  T* const input_grad = mutable_data_or_null<T>(out[0]);
  const auto block = [&](int64_t begin, int64_t end, T* const* sums) HWY_ATTR {
    for (int64_t row = begin; row < end; ++row) {
      const T* const x = input.data() + row * n;
      const T* const g = grad.data() + row * n;
      T* const dx = a.for_input ? input_grad + row * n : nullptr;
      norm.rows.backward(x, g, row, sums[0], sums[1], a.for_input,
                         [=](auto at, Vec<T> v) SAMPAN_BODY {
                           at.prefetch(x + n);
                           at.prefetch(g + n);
                           at.prefetch(dx + n);
                           at.store(v, dx);
                         });
    }
  };
  sum_rows_into<T>(out.drop_first(1), a.rstd.count(), n, block);
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts(const op::RawRowNorm& a) { return are_plain(a.input) && a.input.count() > 0; }

void run_forward(const op::RawRowNorm& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(forward, a.input.dtype())(a, out);
}

void run_backward(const op::RawRowNormBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(backward, a.input.dtype())(a, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawRowNorm, run_forward, accepts);
SAMPAN_CPU_KERNEL(RawRowNormBackward, run_backward);

}  // namespace sampan::cpu
#endif
