// The smooth activations of vectors, and their first derivatives. Include after simd.h.

#if defined(SAMPAN_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_ACTIVATION_INL
#undef SAMPAN_ACTIVATION_INL
#else
#define SAMPAN_ACTIVATION_INL
#endif

#include "backends/cpu/math-inl.h"
#include "core/activation.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE::vmath {

/// x * gate for a gate that vanishes at minus infinity, where the plain product would be NaN.
template <class V>
HWY_INLINE V gated(V x, V gate) {
  return at_least(x, splat<V>(hwy::LowestValue<Lane<V>>())) * gate;
}

/// x, kept to where a factor that decays is not yet zero, so that powers of x stay finite.
template <class V>
HWY_INLINE V within(V x, V reach) {
  return at_most(at_least(x, hn::Neg(reach)), reach);
}

/// Sigmoid at a point, and the two factors that derivative_terms.h writes its derivatives in.
template <class V>
struct Logistic {
  HWY_INLINE explicit Logistic(V x) {
    V decay;
    V deficit;
    decay_and_deficit(x, decay, deficit);
    const V larger = splat<V>(1) / (splat<V>(1) + decay);
    const V smaller = decay * larger;
    value = hn::IfThenElse(x < splat<V>(0), smaller, larger);
    d = smaller * larger;
    t = hn::Xor(deficit * larger, hn::And(x, splat<V>(-0.0)));
  }

  V value;
  V d;
  V t;
};

template <class V>
HWY_INLINE V silu(V x) {
  return gated(x, sigmoid(x));
}

template <class V>
HWY_INLINE V silu_slope(V x) {
  const Logistic<V> s(x);
  return hn::MulAdd(x, s.d, s.value);
}

template <class V>
HWY_INLINE V gelu(V x) {
  return gated(x, normal_cdf(x));
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  const V bell = gaussian(x, 0.5);
  const V peak = splat<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return hn::MulAdd(x * peak, bell, normal_cdf(x, bell));
}

template <class V>
HWY_INLINE V gelu_tanh_logit(V x) {
  return x * hn::MulAdd(x * x, splat<V>(kGeluCubic), splat<V>(kGeluLinear));
}

template <class V>
HWY_INLINE V within_gelu_tanh(V x) {
  return within(x, splat<V>(11.5, 23));
}

template <class V>
HWY_INLINE V gelu_tanh(V x) {
  return gated(x, sigmoid(gelu_tanh_logit(x)));
}

template <class V>
HWY_INLINE V gelu_tanh_slope(V input) {
  const V x = within_gelu_tanh(input);
  const Logistic<V> s(gelu_tanh_logit(x));
  const V rate = hn::MulAdd(x * x, splat<V>(3 * kGeluCubic), splat<V>(kGeluLinear));
  return hn::MulAdd(x * rate, s.d, s.value);
}

}  // namespace sampan::cpu::HWY_NAMESPACE::vmath
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_ACTIVATION_INL
