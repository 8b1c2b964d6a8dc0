#include "schema/loss.h"

#include <cmath>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/real.h"
#include "core/check.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/loss.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 8192;

/// What a row is compared with: `peak` on its target class, and `floor` times its weight on each.
template <class T>
class Targets {
 public:
  template <class Args>
  explicit Targets(const Args& a)
      : classes_(a.input.extent(1)),
        ignore_index_(a.ignore_index),
        smoothing_(a.label_smoothing),
        held_{contiguous_as(a.target, DType::Int64), contiguous_as(a.weight, kDTypeOf<T>)},
        targets_(data_or_null<int64_t>(held_[0])),
        weights_(data_or_null<T>(held_[1])) {
    for (int64_t row = 0, rows = a.target.count(); row < rows; ++row) {
      SAMPAN_CHECK(ignored(row) || (index(row) >= 0 && index(row) < classes_), IndexError,
                   "target {} is out of bounds for {} classes", index(row), classes_);
    }
    if (smoothing_ == 0) return;
    for (int64_t c = 0; c < classes_; ++c) floor_mass_ += floor() * weight(c);
  }

  int64_t index(int64_t row) const { return targets_[row]; }
  bool ignored(int64_t row) const { return index(row) == ignore_index_; }
  T weight(int64_t c) const { return weights_ != nullptr ? weights_[c] : 1; }
  const T* weights() const { return weights_; }
  double peak(int64_t row) const { return (1 - smoothing_) * weight(index(row)); }
  double floor() const { return smoothing_ / static_cast<double>(classes_); }
  double mass(int64_t row) const { return peak(row) + floor_mass_; }

 private:
  int64_t classes_;
  int64_t ignore_index_;
  double smoothing_;
  double floor_mass_ = 0;
  Tensor held_[2];
  const int64_t* targets_;
  const T* weights_;
};

template <class T>
void cross_entropy(const op::RawCrossEntropy& a, Outputs out) {
  const Targets<T> targets(a);
  const int64_t n = a.input.extent(1);
  const T* const input = a.input.data<T>();
  T* const losses = out[0].mutable_data<T>();
  T* const shares = out[1].mutable_data<T>();
  T* const statistics = out[2].mutable_data<T>();
  const auto rows = [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t row = begin; row < end; ++row) {
      const T* const x = input + row * n;
      const T top = row_max(x, n);
      const double log_total = std::log(sum_powers<T>(x, n, top, nullptr));
      statistics[2 * row] = top;
      statistics[2 * row + 1] = static_cast<T>(log_total);
      losses[row] = shares[row] = 0;
      if (targets.ignored(row)) continue;
      double loss = targets.mass(row) * log_total;
      loss += targets.peak(row) * (static_cast<double>(top) - x[targets.index(row)]);
      if (a.label_smoothing != 0) {
        const auto gap = [=, w = targets.weights()](auto at) SAMPAN_BODY {
          const Vec<T> below = hn::Sub(splat<T>(top), at.load(x));
          return Terms<T, 1>{w != nullptr ? hn::Mul(below, at.load(w)) : below};
        };
        loss += targets.floor() * sweep_sums<T, 1>(n, gap)[0];
      }
      losses[row] = static_cast<T>(loss);
      shares[row] = targets.weight(targets.index(row));
    }
  };
  parallel_for(a.target.count(), ceil_div(kGrain, n), rows);
}

template <class T>
void cross_entropy_backward(const op::RawCrossEntropyBackward& a, Outputs out) {
  const Targets<T> targets(a);
  const int64_t n = a.input.extent(1);
  const Tensor held[] = {contiguous_as(a.input, kDTypeOf<T>),
                         contiguous_as(a.statistics, kDTypeOf<T>)};
  const T* const input = data_or_null<T>(held[0]);
  const T* const statistics = data_or_null<T>(held[1]);
  const T* const grad = a.grad.data<T>();
  T* const input_grad = out[0].mutable_data<T>();
  const auto rows = [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t row = begin; row < end; ++row) {
      const T* const x = input + row * n;
      T* const dx = input_grad + row * n;
      if (targets.ignored(row)) {
        std::fill_n(dx, n, T{0});
        continue;
      }
      const double g = grad[row * a.grad.step(0)];
      const Vec<T> top = splat<T>(statistics[2 * row]);
      const Vec<T> scale = splat<T>(g * targets.mass(row) * std::exp(-statistics[2 * row + 1]));
      const Vec<T> floor = splat<T>(g * targets.floor());
      sweep<T>(n, [=, w = targets.weights()](auto at) SAMPAN_BODY {
        const Vec<T> wanted = w != nullptr ? hn::Mul(floor, at.load(w)) : floor;
        at.store(hn::MulSub(shifted_exp(at, x, top), scale, wanted), dx);
      });
      dx[targets.index(row)] -= static_cast<T>(g * targets.peak(row));
    }
  };
  parallel_for(a.target.count(), ceil_div(kGrain, n), rows);
}

/// factor * cost, and 0 for a factor of 0 even if the cost is infinite.
template <class V>
HWY_INLINE V charge(V factor, V cost) {
  const auto exempt = hn::And(hn::Eq(factor, hn::Zero(hn::DFromV<V>())), hn::IsInf(cost));
  return hn::IfThenZeroElse(exempt, hn::Mul(factor, cost));
}

template <class T>
void log_loss(const op::RawLogLoss& a, Outputs out) {
  const Tensor held[] = {contiguous_as(a.input, kDTypeOf<T>),
                         contiguous_as(a.positive, kDTypeOf<T>),
                         contiguous_as(a.negative, kDTypeOf<T>)};
  T* const losses = out[0].mutable_data<T>();
  parallel_for(a.input.count(), kGrain, [&](int64_t begin, int64_t end) HWY_ATTR {
    const T* const input = data_or_null<T>(held[0]);
    const T* const positive = data_or_null<T>(held[1]);
    const T* const negative = data_or_null<T>(held[2]);
    sweep<T>(begin, end, [=, logits = a.logits](auto at) SAMPAN_BODY {
      const Vec<T> x = at.load(input);
      Vec<T> if_true;
      Vec<T> if_false;
      if (logits) {
        const Vec<T> common = vmath::log1p(vmath::exp_nonpositive(hn::Neg(hn::Abs(x))));
        if_true = hn::Add(common, vmath::at_least(hn::Neg(x), splat<T>(0)));
        if_false = hn::Add(common, vmath::at_least(x, splat<T>(0)));
      } else {
        if_true = vmath::at_most(hn::Neg(vmath::log(x)), splat<T>(100));
        if_false = vmath::at_most(hn::Neg(vmath::log1p(hn::Neg(x))), splat<T>(100));
      }
      at.store(hn::Add(charge(at.load(positive), if_true), charge(at.load(negative), if_false)),
               losses);
    });
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts(const op::RawCrossEntropy& a) { return are_plain(a.input) && a.input.extent(1) > 0; }

void run_forward(const op::RawCrossEntropy& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(cross_entropy, a.input.dtype())(a, out);
}

void run_backward(const op::RawCrossEntropyBackward& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(cross_entropy_backward, a.input.dtype())(a, out);
}

void run_log_loss(const op::RawLogLoss& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(log_loss, a.input.dtype())(a, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawCrossEntropy, run_forward, accepts);
SAMPAN_CPU_KERNEL(RawCrossEntropyBackward, run_backward);
SAMPAN_CPU_KERNEL(RawLogLoss, run_log_loss);

}  // namespace sampan::cpu
#endif
