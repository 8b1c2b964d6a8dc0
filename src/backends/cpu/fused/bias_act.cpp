// Dequantisation, bias, activation, gate, shift and smoothing, in one loop each way.
#include "backends/cpu/elements.h"
#include "backends/cpu/fused/runs.h"
#include "backends/cpu/kernel.h"
#include "schema/fused.h"

#define SAMPAN_SIMD_FILE "backends/cpu/fused/bias_act.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/activation-inl.h"
#include "backends/cpu/norm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// Short rows are converted together, up to about this many elements.
constexpr int64_t kGroupElements = 1024;
/// How many elements ahead memory is fetched. An activation is too long for the processor to reach
/// the next lines in time by itself.
constexpr int64_t kAhead = 512;

template <ActMethod kMethod, class V>
HWY_INLINE V activate(V u) {
  if constexpr (kMethod == ActMethod::Relu) {
    return vmath::at_least(u, vmath::splat<V>(0));
  } else if constexpr (kMethod == ActMethod::FastGelu) {
    return vmath::gelu_tanh(u);
  } else if constexpr (kMethod == ActMethod::Swiglu) {
    return vmath::silu(u);
  } else {
    return vmath::gelu(u);
  }
}

/// The gradient of u, from that of activate(u).
template <ActMethod kMethod, class V>
HWY_INLINE V pull_back(V u, V grad) {
  if constexpr (kMethod == ActMethod::Relu) {
    return hn::IfThenZeroElse(u <= vmath::splat<V>(0), grad);
  } else if constexpr (kMethod == ActMethod::FastGelu) {
    return grad * vmath::gelu_tanh_slope(u);
  } else if constexpr (kMethod == ActMethod::Swiglu) {
    return grad * vmath::silu_slope(u);
  } else {
    return grad * vmath::gelu_slope(u);
  }
}

/// Something for each vector argument, or null.
template <class T>
struct Vectors {
  T* scales;
  T* bias;
  T* shift;
  T* smooth;
};

/// u, in the half of the row x that begins at `start`.
template <class T, class At>
HWY_INLINE Vec<T> biased(At at, const Vectors<const T>& c, const T* x, int64_t start) {
  at.prefetch(x + start + kAhead);
  Vec<T> u = at.load(x + start);
  if (c.scales != nullptr) u = u * at.load(c.scales + start);
  return c.bias != nullptr ? u + at.load(c.bias + start) : u;
}

/// `width` is that of the output, here and below.
template <class T, ActMethod kMethod>
HWY_FLATTEN void forward_row(const Vectors<const T> c, int64_t width, const T* x, T* y) {
  sweep<T>(width, [&](auto at) SAMPAN_BODY {
    Vec<T> v = activate<kMethod>(biased(at, c, x, 0));
    if constexpr (is_gated(kMethod)) v = v * biased(at, c, x, width);
    if (c.shift != nullptr) v = v + at.load(c.shift);
    if (c.smooth != nullptr) v = v * at.load(c.smooth);
    at.prefetch(y + kAhead);
    at.store(v, y);
  });
}

template <class T, ActMethod kMethod>
HWY_FLATTEN void backward_row(const Vectors<const T> c, const Vectors<T> sums, int64_t width,
                              const T* x, const T* g, T* dx) {
  sweep<T>(width, [&](auto at) SAMPAN_BODY {
    const auto add = [&](T* sum, Vec<T> term) SAMPAN_BODY { at.store(at.load(sum) + term, sum); };
    const auto pass_on = [&](Vec<T> du, int64_t start) SAMPAN_BODY {
      if (sums.scales != nullptr) add(sums.scales + start, du * at.load(x + start));
      if (sums.bias != nullptr) add(sums.bias + start, du);
      if (dx == nullptr) return;
      at.prefetch(dx + start + kAhead);
      at.store(du, dx + start);
    };
    const Vec<T> u = biased(at, c, x, 0);
    at.prefetch(g + kAhead);
    const Vec<T> dy = at.load(g);
    const Vec<T> da = c.smooth != nullptr ? dy * at.load(c.smooth) : dy;
    Vec<T> a = activate<kMethod>(u);
    if constexpr (is_gated(kMethod)) {
      const Vec<T> gate = biased(at, c, x, width);
      pass_on(pull_back<kMethod>(u, da * gate), 0);
      pass_on(da * a, width);
      a = a * gate;
    } else {
      pass_on(pull_back<kMethod>(u, da), 0);
    }
    if (sums.shift != nullptr) add(sums.shift, da);
    if (sums.smooth != nullptr)
      add(sums.smooth, dy * (c.shift != nullptr ? a + at.load(c.shift) : a));
  });
}

template <class T>
struct Problem {
  template <class Args>
  Problem(const Args& a, int64_t width)
      : input(Flat::reading(a.input)),
        held{Elements<T>(a.scales), Elements<T>(a.bias), Elements<T>(a.shift),
             Elements<T>(a.smooth)},
        columns{held[0].data(), held[1].data(), held[2].data(), held[3].data()},
        n(a.input.extent(-1)),
        width(width),
        rows(a.input.count() / n),
        group(ceil_div(kGroupElements, n)) {
    [&]<size_t... K>(std::index_sequence<K...>) {
      forward_row = std::array{HWY_NAMESPACE::forward_row<T, ActMethod{K}>...}.at(a.method);
      backward_row = std::array{HWY_NAMESPACE::backward_row<T, ActMethod{K}>...}.at(a.method);
    }(std::make_index_sequence<static_cast<size_t>(ActMethod::Geglu) + 1>());
  }

  Flat input;
  Elements<T> held[4];
  Vectors<const T> columns;
  int64_t n;
  int64_t width;
  int64_t rows;
  int64_t group;
  void (*forward_row)(Vectors<const T>, int64_t, const T*, T*) = nullptr;
  void (*backward_row)(Vectors<const T>, Vectors<T>, int64_t, const T*, const T*, T*) = nullptr;
};

template <class T>
void forward(const op::RawBiasAct& a, Outputs out) {
  const Problem<T> p(a, out[0].extent(-1));
  const Flat outputs = Flat::writing(out[0]);
  parallel_for(p.rows, ceil_div(kNormGrain / 2, p.n), [&](int64_t begin, int64_t end) {
    const Run<T> input(p.input, p.group * p.n);
    const Run<T> output(outputs, p.group * p.width, Quantizer::of(a));
    for (int64_t row = begin; row < end; row += p.group) {
      const int64_t rows = std::min(p.group, end - row);
      const T* const x = input.read(row * p.n, rows * p.n);
      T* const y = output.place(row * p.width);
      for (int64_t i = 0; i < rows; ++i) {
        p.forward_row(p.columns, p.width, x + i * p.n, y + i * p.width);
      }
      output.write(row * p.width, rows * p.width);
    }
  });
}

template <class T>
void backward(const op::RawBiasActBackward& a, Outputs out) {
  const Problem<T> p(a, a.grad.extent(-1));
  const Flat grads = Flat::reading(a.grad);
  const Flat input_grads = Flat::writing(out[0]);
  sum_rows_into<T>(out.drop_first(1), p.rows, p.n, [&](int64_t begin, int64_t end, T* const* sums) {
    const Run<T> input(p.input, p.group * p.n);
    const Run<T> grad(grads, p.group * p.width);
    const Run<T> input_grad(input_grads, p.group * p.n);
    for (int64_t row = begin; row < end; row += p.group) {
      const int64_t rows = std::min(p.group, end - row);
      const T* const x = input.read(row * p.n, rows * p.n);
      const T* const g = grad.read(row * p.width, rows * p.width);
      for (int64_t i = 0; i < rows; ++i) {
        p.backward_row(p.columns, {sums[0], sums[1], sums[2], sums[3]}, p.width, x + i * p.n,
                       g + i * p.width,
                       a.for_input ? input_grad.place(row * p.n) + i * p.n : nullptr);
      }
      input_grad.write(row * p.n, rows * p.n);
    }
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts(const op::RawBiasAct& a) { return a.input.count() > 0; }

void run_forward(const op::RawBiasAct& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(forward, a.dtype)(a, out);
}

void run_backward(const op::RawBiasActBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(backward, a.grad.dtype())(a, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawBiasAct, run_forward, accepts);
SAMPAN_CPU_KERNEL(RawBiasActBackward, run_backward);

}  // namespace sampan::cpu
#endif
