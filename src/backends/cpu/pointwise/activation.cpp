#include "schema/activation.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/activation.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/activation-inl.h"
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V hardsigmoid(V x) {
  return vmath::at_most(vmath::at_least(x + splat<V>(3), splat<V>(0)), splat<V>(6)) / splat<V>(6);
}

Tiles relu_tiles() {
  return vector_tiles<1, kNumbers>([]<class V>(V x) HWY_ATTR { return larger(x, splat<V>(0)); });
}

Tiles sigmoid_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::sigmoid(x); });
}

Tiles tanh_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::tanh(x); });
}

Tiles silu_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::silu(x); });
}

Tiles gelu_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::gelu(x); });
}

Tiles gelu_tanh_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::gelu_tanh(x); });
}

Tiles leaky_relu_tiles() {
  return vector_tiles<2, kReals>(
      []<class V>(V x, V slope) HWY_ATTR { return hn::IfThenElse(x > splat<V>(0), x, x * slope); });
}

Tiles elu_tiles() {
  return transcendental_tiles<2>([]<class V>(V x, V alpha) HWY_ATTR {
    return hn::IfThenElse(x > splat<V>(0), x, alpha * vmath::expm1(x));
  });
}

Tiles softplus_tiles() {
  return transcendental_tiles<3>([]<class V>(V x, V beta, V threshold) HWY_ATTR {
    const V z = x * beta;
    const V smooth = vmath::at_least(z, splat<V>(0)) + vmath::log1p(vmath::decay(z));
    return hn::IfThenElse(z > threshold, x, smooth / beta);
  });
}

Tiles hardsigmoid_tiles() {
  return vector_tiles<1, kReals>([]<class V>(V x) HWY_ATTR { return hardsigmoid(x); });
}

Tiles hardswish_tiles() {
  return vector_tiles<1, kReals>([]<class V>(V x)
                                     HWY_ATTR { return vmath::gated(x, hardsigmoid(x)); });
}

Tiles mask_outside_tiles() {
  return vector_tiles<4, kReals>([]<class V>(V x, V position, V low, V high) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Or(position <= low, position >= high), x);
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

SAMPAN_CPU_TILES(Gelu, op::Gelu::unpack(call).approximate == "tanh"
                           ? SAMPAN_VECTOR_TILES(gelu_tanh_tiles)
                           : SAMPAN_VECTOR_TILES(gelu_tiles));
SAMPAN_CPU_TILES(Relu, SAMPAN_VECTOR_TILES(relu_tiles));
SAMPAN_CPU_TILES(Sigmoid, SAMPAN_VECTOR_TILES(sigmoid_tiles));
SAMPAN_CPU_TILES(Tanh, SAMPAN_VECTOR_TILES(tanh_tiles));
SAMPAN_CPU_TILES(Silu, SAMPAN_VECTOR_TILES(silu_tiles));
SAMPAN_CPU_TILES(LeakyRelu, SAMPAN_VECTOR_TILES(leaky_relu_tiles));
SAMPAN_CPU_TILES(Elu, SAMPAN_VECTOR_TILES(elu_tiles));
SAMPAN_CPU_TILES(Softplus, SAMPAN_VECTOR_TILES(softplus_tiles));
SAMPAN_CPU_TILES(Hardsigmoid, SAMPAN_VECTOR_TILES(hardsigmoid_tiles));
SAMPAN_CPU_TILES(Hardswish, SAMPAN_VECTOR_TILES(hardswish_tiles));
SAMPAN_CPU_TILES(RawMaskOutside, SAMPAN_VECTOR_TILES(mask_outside_tiles));

}  // namespace sampan::cpu
#endif
