// The gates of recurrent cells. Backward computes them again, which is cheaper than storing them.
#include "schema/recurrent.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "core/check.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/recurrent.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/math-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 4096;

/// The gradient of a sigmoid's argument, from its value and that value's gradient.
template <class T>
HWY_INLINE Vec<T> before_sigmoid(Vec<T> y, Vec<T> grad) {
  return hn::Mul(grad, hn::Mul(y, hn::Sub(splat<T>(1), y)));
}

template <class T>
HWY_INLINE Vec<T> before_tanh(Vec<T> y, Vec<T> grad) {
  return hn::Mul(grad, hn::NegMulAdd(y, y, splat<T>(1)));
}

/// One row of each operand. Forward has no gradients.
template <class T>
struct Row {
  const T* x;
  const T* h;
  const T* state;
  std::array<const T*, 2> grads;
  std::array<T*, 3> out;
  int64_t n;

  HWY_INLINE Vec<T> gate(PartVector<T> at, int64_t k) const {
    return hn::Add(at.load(x + k * n), at.load(h + k * n));
  }
};

template <class T>
HWY_INLINE void lstm(const Row<T>& a, PartVector<T> at) {
  const Vec<T> admit = vmath::sigmoid(a.gate(at, 0));
  const Vec<T> keep = vmath::sigmoid(a.gate(at, 1));
  const Vec<T> candidate = vmath::tanh(a.gate(at, 2));
  const Vec<T> emit = vmath::sigmoid(a.gate(at, 3));
  const Vec<T> previous = at.load(a.state);
  const Vec<T> cell = hn::MulAdd(keep, previous, hn::Mul(admit, candidate));
  const Vec<T> squashed = vmath::tanh(cell);
  if (a.grads[0] == nullptr) {
    at.store(hn::Mul(emit, squashed), a.out[0]);
    at.store(cell, a.out[1]);
    return;
  }
  const Vec<T> outer = at.load(a.grads[0]);
  const Vec<T> inner = hn::Add(at.load(a.grads[1]), before_tanh<T>(squashed, hn::Mul(outer, emit)));
  at.store(before_sigmoid<T>(admit, hn::Mul(inner, candidate)), a.out[0]);
  at.store(before_sigmoid<T>(keep, hn::Mul(inner, previous)), a.out[0] + a.n);
  at.store(before_tanh<T>(candidate, hn::Mul(inner, admit)), a.out[0] + 2 * a.n);
  at.store(before_sigmoid<T>(emit, hn::Mul(outer, squashed)), a.out[0] + 3 * a.n);
  at.store(hn::Mul(inner, keep), a.out[1]);
}

template <class T>
HWY_INLINE void gru(const Row<T>& a, PartVector<T> at) {
  const Vec<T> reset = vmath::sigmoid(a.gate(at, 0));
  const Vec<T> keep = vmath::sigmoid(a.gate(at, 1));
  const Vec<T> recalled = at.load(a.h + 2 * a.n);
  const Vec<T> candidate = vmath::tanh(hn::MulAdd(reset, recalled, at.load(a.x + 2 * a.n)));
  const Vec<T> gap = hn::Sub(at.load(a.state), candidate);
  if (a.grads[0] == nullptr) {
    at.store(hn::MulAdd(keep, gap, candidate), a.out[0]);
    return;
  }
  const Vec<T> grad = at.load(a.grads[0]);
  const Vec<T> inner = before_tanh<T>(candidate, hn::NegMulAdd(grad, keep, grad));
  for (T* const out : {a.out[0], a.out[1]}) {
    at.store(before_sigmoid<T>(reset, hn::Mul(inner, recalled)), out);
    at.store(before_sigmoid<T>(keep, hn::Mul(grad, gap)), out + a.n);
  }
  at.store(inner, a.out[0] + 2 * a.n);
  at.store(hn::Mul(inner, reset), a.out[1] + 2 * a.n);
  at.store(hn::Mul(grad, keep), a.out[2]);
}

/// `in` is both products and the state, then any gradients.
template <class T>
void gates(bool is_lstm, Span<Tensor> in, Outputs out) {
  const int64_t n = in[2].extent(1);
  std::array<T*, 3> results{};
  for (size_t k = 0; k < out.size(); ++k) results[k] = out[k].template mutable_data<T>();
  parallel_for(in[2].extent(0), ceil_div(kGrain, n), [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t i = begin; i < end; ++i) {
      const auto row = [&](size_t k) {
        return k < in.size() ? in[k].template data<T>() + i * in[k].step(0) : nullptr;
      };
      Row<T> a{row(0), row(1), row(2), {row(3), row(4)}, {}, n};
      for (size_t k = 0; k < out.size(); ++k) a.out[k] = results[k] + i * out[k].step(0);
      for (int64_t j = 0; j < n; j += kLanes<T>) {
        const PartVector<T> at{j, std::min(kLanes<T>, n - j)};
        if (is_lstm) {
          lstm(a, at);
        } else {
          gru(a, at);
        }
      }
    }
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

void run_gates(bool is_lstm, Span<Tensor> in, Outputs out) {
  SAMPAN_CHECK(are_plain(in), RuntimeError, "the gates must be contiguous float32 or float64");
  SAMPAN_DISPATCH_REAL(gates, in[0].dtype())(is_lstm, in, out);
}

template <class Op>
bool accepts(const Op& a) {
  return are_plain({a.from_input, a.from_hidden, a.state});
}

void run_lstm(const op::RawLstmGates& a, Outputs out) {
  run_gates(true, {a.from_input, a.from_hidden, a.state}, out);
}

void run_lstm_backward(const op::RawLstmGatesBackward& a, Outputs out) {
  run_gates(true, {a.from_input, a.from_hidden, a.state, a.hidden_grad, a.cell_grad}, out);
}

void run_gru(const op::RawGruGates& a, Outputs out) {
  run_gates(false, {a.from_input, a.from_hidden, a.state}, out);
}

void run_gru_backward(const op::RawGruGatesBackward& a, Outputs out) {
  run_gates(false, {a.from_input, a.from_hidden, a.state, a.grad}, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawLstmGates, run_lstm, accepts<op::RawLstmGates>);
SAMPAN_CPU_KERNEL(RawLstmGatesBackward, run_lstm_backward);
SAMPAN_CPU_KERNEL(RawGruGates, run_gru, accepts<op::RawGruGates>);
SAMPAN_CPU_KERNEL(RawGruGatesBackward, run_gru_backward);

}  // namespace sampan::cpu
#endif
