#include "schema/optimizer.h"

#include <cmath>
#include <limits>

#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "core/geometry.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/optimizer.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 8192;

/// The state of a unit that gets no gradient decays into the subnormal range and sticks there,
/// where some processors are a hundred times slower. So it is cut to zero below `least`.
template <class V>
HWY_INLINE V flush(V state, V least) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(state), least), state);
}

/// sign * grad + penalty * param. No penalty must not turn an infinite parameter into NaN.
template <class T>
struct Gradient {
  HWY_INLINE Gradient(double weight_decay, bool maximize)
      : sign(splat<T>(maximize ? -1 : 1)),
        penalty(splat<T>(weight_decay)),
        penalised(weight_decay != 0) {}
  HWY_INLINE Vec<T> operator()(Vec<T> grad, Vec<T> param) const {
    const Vec<T> g = hn::Mul(grad, sign);
    return penalised ? hn::MulAdd(param, penalty, g) : g;
  }

  Vec<T> sign;
  Vec<T> penalty;
  bool penalised;
};

/// A moving average, which a step divides by after adding eps.
template <class T>
struct Average {
  // Flushing is harmless only while eps hides the square root of what it drops.
  HWY_INLINE Average(double decay, double eps)
      : keep(splat<T>(decay)),
        take(splat<T>(1 - decay)),
        least(splat<T>(eps < 1e-12 ? 0 : std::numeric_limits<T>::min())) {}
  HWY_INLINE Vec<T> of(Vec<T> state, Vec<T> value) const {
    return flush(hn::MulAdd(state, keep, hn::Mul(value, take)), least);
  }
  HWY_INLINE Vec<T> of_square(Vec<T> state, Vec<T> value) const {
    return flush(hn::MulAdd(state, keep, hn::Mul(hn::Mul(value, take), value)), least);
  }

  Vec<T> keep;
  Vec<T> take;
  Vec<T> least;
};

template <class T>
void sgd(const op::RawSgdStep& a) {
  T* const params = a.param.mutable_data<T>();
  const T* const grads = a.grad.data<T>();
  T* const buffers = a.momentum == 0 ? nullptr : a.momentum_buffer.mutable_data<T>();
  parallel_for(a.param.count(), 2 * kGrain, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Gradient<T> gradient(a.weight_decay, a.maximize);
    const Vec<T> lr = splat<T>(a.lr);
    const Vec<T> momentum = splat<T>(a.momentum);
    const Vec<T> take = splat<T>(1 - a.dampening);
    const Vec<T> least = splat<T>(std::numeric_limits<T>::min());
    sweep<T>(begin, end, [=, first = a.first, nesterov = a.nesterov](auto at) SAMPAN_BODY {
      const Vec<T> p = at.load(params);
      Vec<T> g = gradient(at.load(grads), p);
      if (buffers != nullptr) {
        const Vec<T> v =
            first ? g : flush(hn::MulAdd(at.load(buffers), momentum, hn::Mul(g, take)), least);
        at.store(v, buffers);
        g = nesterov ? hn::MulAdd(v, momentum, g) : v;
      }
      at.store(hn::NegMulAdd(g, lr, p), params);
    });
  });
}

template <class T>
void adam(const op::RawAdamStep& a, double step) {
  T* const params = a.param.mutable_data<T>();
  const T* const grads = a.grad.data<T>();
  T* const means = a.exp_avg.mutable_data<T>();
  T* const powers = a.exp_avg_sq.mutable_data<T>();
  T* const peaks = mutable_data_or_null<T>(a.max_exp_avg_sq);
  const double step_size = a.lr / (1 - std::pow(a.beta1, step));
  const double correction = 1 / std::sqrt(1 - std::pow(a.beta2, step));
  parallel_for(a.param.count(), kGrain, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Gradient<T> gradient(a.decoupled ? 0 : a.weight_decay, a.maximize);
    const Average<T> first(a.beta1, a.eps);
    const Average<T> second(a.beta2, a.eps);
    const Vec<T> shrink = splat<T>(a.decoupled ? 1 - a.lr * a.weight_decay : 1);
    const Vec<T> rate = splat<T>(step_size);
    const Vec<T> unbias = splat<T>(correction);
    const Vec<T> eps = splat<T>(a.eps);
    sweep<T>(begin, end, [=](auto at) SAMPAN_BODY {
      const Vec<T> p = at.load(params);
      const Vec<T> g = gradient(at.load(grads), p);
      const Vec<T> m = first.of(at.load(means), g);
      Vec<T> v = second.of_square(at.load(powers), g);
      at.store(m, means);
      at.store(v, powers);
      if (peaks != nullptr) {
        const Vec<T> highest = at.load(peaks);
        v = hn::IfThenElse(hn::Gt(highest, v), highest, v);
        at.store(v, peaks);
      }
      const Vec<T> direction = hn::Div(m, hn::MulAdd(hn::Sqrt(v), unbias, eps));
      at.store(hn::NegMulAdd(direction, rate, hn::Mul(p, shrink)), params);
    });
  });
}

template <class T>
void adadelta(const op::RawAdadeltaStep& a) {
  T* const params = a.param.mutable_data<T>();
  const T* const grads = a.grad.data<T>();
  T* const powers = a.square_avg.mutable_data<T>();
  T* const travels = a.acc_delta.mutable_data<T>();
  parallel_for(a.param.count(), kGrain, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Gradient<T> gradient(a.weight_decay, a.maximize);
    const Average<T> average(a.rho, a.eps);
    const Vec<T> lr = splat<T>(a.lr);
    const Vec<T> eps = splat<T>(a.eps);
    sweep<T>(begin, end, [=](auto at) SAMPAN_BODY {
      const Vec<T> p = at.load(params);
      const Vec<T> g = gradient(at.load(grads), p);
      const Vec<T> power = average.of_square(at.load(powers), g);
      const Vec<T> travel = at.load(travels);
      const Vec<T> delta = hn::Mul(hn::Sqrt(hn::Div(hn::Add(travel, eps), hn::Add(power, eps))), g);
      at.store(power, powers);
      at.store(average.of_square(travel, delta), travels);
      at.store(hn::NegMulAdd(delta, lr, p), params);
    });
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

/// Whether one walk through memory visits matching elements of all, and meets each only once.
bool walk_together(Span<Tensor> tensors) {
  const Tensor& param = tensors[0];
  if (is_half(param.dtype()) || !is_dense(param.layout())) return false;
  for (const Tensor& other : tensors.drop_first(1)) {
    if (!other.defined()) continue;
    if (other.dtype() != param.dtype() || other.device() != kCpu) return false;
    if (!same_steps(other.layout(), param.layout())) return false;
    if (overlap(other, param) == Overlap::Partial) return false;
  }
  return is_floating(param.dtype());
}

bool accepts_sgd(const op::RawSgdStep& a) {
  return walk_together({a.param, a.grad, a.momentum_buffer});
}

void run_sgd(const op::RawSgdStep& a, Outputs /*out*/) {
  SAMPAN_DISPATCH_REAL(sgd, a.param.dtype())(a);
}

bool accepts_adam(const op::RawAdamStep& a) {
  return a.step.dtype() == DType::Float32 &&
         walk_together({a.param, a.grad, a.exp_avg, a.exp_avg_sq, a.max_exp_avg_sq});
}

void run_adam(const op::RawAdamStep& a, Outputs /*out*/) {
  SAMPAN_DISPATCH_REAL(adam, a.param.dtype())(a, ++*a.step.mutable_data<float>());
}

bool accepts_adadelta(const op::RawAdadeltaStep& a) {
  return walk_together({a.param, a.grad, a.square_avg, a.acc_delta});
}

void run_adadelta(const op::RawAdadeltaStep& a, Outputs /*out*/) {
  SAMPAN_DISPATCH_REAL(adadelta, a.param.dtype())(a);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawSgdStep, run_sgd, accepts_sgd);
SAMPAN_CPU_KERNEL(RawAdamStep, run_adam, accepts_adam);
SAMPAN_CPU_KERNEL(RawAdadeltaStep, run_adadelta, accepts_adadelta);

}  // namespace sampan::cpu
#endif
