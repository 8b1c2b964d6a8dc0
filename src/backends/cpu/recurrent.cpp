// Recurrent cells and layers. Backward computes the gates again, which is cheaper than storing
// them.
#include "schema/recurrent.h"

#include "backends/cpu/convert.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/recurrent.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/math-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 1024;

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

template <class T>
void run_row(bool is_lstm, const Row<T>& a) {
  for (int64_t j = 0; j < a.n; j += kLanes<T>) {
    const PartVector<T> at{j, std::min(kLanes<T>, a.n - j)};
    if (is_lstm) {
      lstm(a, at);
    } else {
      gru(a, at);
    }
  }
}

void for_each_row(int64_t rows, int64_t n, FunctionRef<void(int64_t)> body) {
  parallel_for(rows, ceil_div(kGrain, n), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

/// `in` is both products and the state, then any gradients.
template <class T>
void gates(bool is_lstm, Span<Tensor> in, Outputs out) {
  const int64_t n = in[2].extent(1);
  std::array<T*, 3> results{};
  for (size_t k = 0; k < out.size(); ++k) results[k] = out[k].template mutable_data<T>();
  for_each_row(in[2].extent(0), n, [&](int64_t i) {
    const auto row = [&](size_t k) {
      return k < in.size() ? in[k].template data<T>() + i * in[k].step(0) : nullptr;
    };
    Row<T> a{row(0), row(1), row(2), {row(3), row(4)}, {}, n};
    for (size_t k = 0; k < out.size(); ++k) a.out[k] = results[k] + i * out[k].step(0);
    run_row(is_lstm, a);
  });
}

/// The product by the same weight at every step.
template <class T>
class StepProduct {
 public:
  StepProduct(const Gemm<T>& product, int64_t steps)
      : product_(product),
        packed_(steps > 1 && uses_packed_b(product) ? packed_size<T>(product.k, product.n) : 0) {
    if (packed_.size() == 0) return;
    pack_matrix(product.b, product.k, product.n, packed_.data());
    product_.packed_b = packed_.data();
  }

  void operator()(const T* a, T* c) {
    product_.a.data = a;
    product_.c = c;
    gemm(product_);
  }

 private:
  Gemm<T> product_;
  Scratch<T> packed_;
};

/// The tensors of the arguments are contiguous, here and below.
template <class T>
void recur(const op::RawRecurrence& a, Outputs out) {
  const bool is_lstm = a.cell.defined();
  const int64_t steps = a.from_input.extent(0);
  const int64_t rows = a.from_input.extent(1);
  const int64_t width = a.weight.extent(0);
  const int64_t n = a.weight.extent(1);
  const T* const x = a.from_input.data<T>();
  T* const hiddens = out[0].mutable_data<T>();
  T* const states = is_lstm ? out[1].mutable_data<T>() : hiddens;
  T* const h = out[2].mutable_data<T>();
  const T* hidden = a.hidden.data<T>();
  const T* state = is_lstm ? a.cell.data<T>() : hidden;
  StepProduct<T> multiply({rows,
                           width,
                           n,
                           {hidden, n, 1},
                           {a.weight.data<T>(), 1, n},
                           h,
                           width,
                           {data_or_null<T>(a.bias), 0, 1}},
                          steps);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t first = (a.reverse ? steps - 1 - done : done) * rows;
    multiply(hidden, h + first * width);
    for_each_row(rows, n, [&](int64_t i) {
      const int64_t row = first + i;
      run_row<T>(is_lstm, {x + row * width,
                           h + row * width,
                           state + i * n,
                           {},
                           {hiddens + row * n, states + row * n},
                           n});
    });
    hidden = hiddens + first * n;
    state = states + first * n;
  }
}

template <class T>
void recur_backward(const op::RawRecurrenceBackward& a, Outputs out) {
  const bool is_lstm = a.cells_grad.defined();
  const int64_t steps = a.from_input.extent(0);
  const int64_t rows = a.from_input.extent(1);
  const int64_t width = a.weight.extent(0);
  const int64_t n = a.weight.extent(1);
  const T* const x = a.from_input.data<T>();
  const T* const h = a.from_hidden.data<T>();
  const T* const states = a.states.data<T>();
  const std::array given = {a.hiddens_grad.data<T>(), data_or_null<T>(a.cells_grad)};
  T* const x_grad = out[0].mutable_data<T>();
  T* const h_grad = is_lstm ? x_grad : out[1].mutable_data<T>();
  // What the later steps pass back, to the hidden state and to the cell.
  const std::array carried = {out[2].mutable_data<T>(), mutable_data_or_null<T>(out[3])};
  for (T* const sums : carried) std::fill_n(sums, sums == nullptr ? 0 : rows * n, T{0});
  StepProduct<T> multiply({rows,
                           n,
                           width,
                           {h_grad, width, 1},
                           {a.weight.data<T>(), n, 1},
                           carried[0],
                           n,
                           {is_lstm ? nullptr : carried[0], n, 1}},
                          steps);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t first = (a.reverse ? done : steps - 1 - done) * rows;
    for_each_row(rows, n, [&](int64_t i) HWY_ATTR {
      const int64_t row = first + i;
      const auto total = [&](size_t k) HWY_ATTR {
        T* const sums = carried[k] + i * n;
        sweep<T>(n, [=, more = given[k] + row * n](auto at)
                        SAMPAN_BODY { at.store(hn::Add(at.load(sums), at.load(more)), sums); });
        return sums;
      };
      T* const hidden = total(0);
      T* const cell = is_lstm ? total(1) : nullptr;
      run_row<T>(is_lstm, {x + row * width,
                           h + row * width,
                           states + row * n,
                           {hidden, cell},
                           {x_grad + row * width, is_lstm ? cell : h_grad + row * width, hidden},
                           n});
    });
    multiply(h_grad + first * width, carried[0]);
  }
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

Tensor dense(const Tensor& tensor) {
  return tensor.defined() ? contiguous_as(tensor, tensor.dtype()) : tensor;
}

bool accepts_recurrence(const op::RawRecurrence& a) {
  return !is_half(a.weight.dtype()) && a.from_input.count() > 0;
}

void run_recurrence(const op::RawRecurrence& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(recur, a.weight.dtype())(
      {dense(a.from_input), dense(a.weight), dense(a.bias), dense(a.hidden), dense(a.cell),
       a.reverse},
      out);
}

void run_recurrence_backward(const op::RawRecurrenceBackward& a, Outputs out) {
  SAMPAN_CHECK(!is_half(a.weight.dtype()), RuntimeError, "the gates must be float32 or float64");
  SAMPAN_DISPATCH_REAL(recur_backward, a.weight.dtype())(
      {dense(a.hiddens_grad), dense(a.cells_grad), dense(a.from_input), dense(a.from_hidden),
       dense(a.weight), dense(a.states), a.reverse},
      out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawRecurrence, run_recurrence, accepts_recurrence);
SAMPAN_CPU_KERNEL(RawRecurrenceBackward, run_recurrence_backward);
SAMPAN_CPU_KERNEL(RawLstmGates, run_lstm, accepts<op::RawLstmGates>);
SAMPAN_CPU_KERNEL(RawLstmGatesBackward, run_lstm_backward);
SAMPAN_CPU_KERNEL(RawGruGates, run_gru, accepts<op::RawGruGates>);
SAMPAN_CPU_KERNEL(RawGruGatesBackward, run_gru_backward);

}  // namespace sampan::cpu
#endif
