// Arithmetic on vectors of complex numbers, with the real parts in the even lanes.
#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "backends/cpu/pointwise/complex.h"
#include "schema/arithmetic.h"
#include "schema/unary.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/complex_arithmetic.cpp"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V times_i(V z) {
  const V swapped = hn::Reverse2(hn::DFromV<V>(), z);
  return hn::OddEven(swapped, hn::Neg(swapped));
}

/// Not fused, so that a number times its conjugate is exactly real.
template <class V>
HWY_INLINE V times(V a, V b) {
  return a * hn::DupEven(b) + times_i(a) * hn::DupOdd(b);
}

/// A real factor scales each part alone, so that an infinite part does not spoil the other.
template <class V>
HWY_INLINE V scaled(V a, V factor) {
  const auto is_real = hn::DupOdd(factor) == hn::Zero(hn::DFromV<V>());
  return hn::IfThenElse(is_real, a * hn::DupEven(factor), times(a, factor));
}

/// Smith's method, which divides by the larger part first and so never squares either.
template <class V>
HWY_INLINE V over(V a, V b) {
  const V real = hn::DupEven(b);
  const V imag = hn::DupOdd(b);
  const auto steep = hn::Abs(real) < hn::Abs(imag);
  const V larger = hn::IfThenElse(steep, imag, real);
  const V smaller = hn::IfThenElse(steep, real, imag);
  const V turned = hn::Neg(times_i(a));
  const V along = hn::IfThenElse(steep, turned, a);
  const V ratio = smaller / larger;
  const auto on_axis = smaller == hn::Zero(hn::DFromV<V>());
  return hn::IfThenElse(on_axis, along, along + hn::IfThenElse(steep, a, turned) * ratio) /
         hn::IfThenElse(on_axis, larger, larger + smaller * ratio);
}

template <class T, class F, size_t... K>
HWY_INLINE void map_pairs(const Tile& tile, std::index_sequence<K...>) {
  const Tag<T> d;
  T splats[sizeof...(K)][kLanes<T>];
  const T* in[] = {static_cast<const T*>(tile.in[K])...};
  const int64_t steps[] = {(tile.repeated[K] ? 0 : kLanes<T>)...};
  for (size_t k = 0; k < sizeof...(K); ++k) {
    if (!tile.repeated[k]) continue;
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) splats[k][lane] = in[k][lane % 2];
    in[k] = splats[k];
  }
  T* out = static_cast<T*>(tile.out);
  const int64_t rest = 2 * tile.length % kLanes<T>;
  for (const T* const end = out + (2 * tile.length - rest); out != end; out += kLanes<T>) {
    hn::StoreU(F()(hn::LoadU(d, in[K])...), d, out);
    ((in[K] += steps[K]), ...);
  }
  if (rest > 0) store_n(F()(load_n(d, in[K], rest)...), d, out, rest);
}

template <class T, size_t Arity, class F>
HWY_FLATTEN void pair_tile(const Tile& tile) {
  map_pairs<T, F>(tile, std::make_index_sequence<Arity>());
}

template <size_t Arity, class F>
ComplexTiles pair_tiles(F /*f*/) {
  return {{.arity = Arity,
           .float32 = pair_tile<float, Arity, F>,
           .float64 = pair_tile<double, Arity, F>}};
}

/// Parts whose squares would leave the range are first scaled by a power of two.
template <class T>
HWY_INLINE Vec<T> magnitudes(Vec<T> low, Vec<T> high) {
  const Tag<T> d;
  constexpr T kLarge = sizeof(T) == 4 ? 0x1p50 : 0x1p450;
  constexpr T kShift = sizeof(T) == 4 ? 0x1p90 : 0x1p700;
  const auto real = hn::Abs(hn::ConcatEven(d, high, low));
  const auto imag = hn::Abs(hn::ConcatOdd(d, high, low));
  const auto larger = hn::Max(real, imag);
  const auto choose = [&](T if_large, T if_small) HWY_ATTR {
    return hn::IfThenElse(
        larger > hn::Set(d, kLarge), hn::Set(d, if_large),
        hn::IfThenElse(larger < hn::Set(d, 1 / kLarge), hn::Set(d, if_small), hn::Set(d, 1)));
  };
  const auto x = real * choose(1 / kShift, kShift);
  const auto y = imag * choose(1 / kShift, kShift);
  const auto infinity = hn::Set(d, std::numeric_limits<T>::infinity());
  return hn::IfThenElse(hn::Or(real == infinity, imag == infinity), infinity,
                        hn::Sqrt(hn::MulAdd(x, x, y * y)) * choose(kShift, 1 / kShift));
}

template <class T>
HWY_FLATTEN void abs_tile(const Tile& tile) {
  const Tag<T> d;
  const T* in = static_cast<const T*>(tile.in[0]);
  T* out = static_cast<T*>(tile.out);
  const int64_t length = tile.repeated[0] ? 1 : tile.length;
  int64_t i = 0;
  for (; i + kLanes<T> <= length; i += kLanes<T>) {
    hn::StoreU(magnitudes<T>(hn::LoadU(d, in + 2 * i), hn::LoadU(d, in + 2 * i + kLanes<T>)), d,
               out + i);
  }
  if (i < length) {
    T rest[2 * kLanes<T>] = {};
    std::copy(in + 2 * i, in + 2 * length, rest);
    store_n(magnitudes<T>(hn::LoadU(d, rest), hn::LoadU(d, rest + kLanes<T>)), d, out + i,
            length - i);
  }
  std::fill(out + length, out + tile.length, out[0]);
}

std::map<const Op*, ComplexTiles> scaled_table() {
  return {
      {&op::Add::op,
       pair_tiles<3>([]<class V>(V a, V b, V alpha) HWY_ATTR { return a + scaled(b, alpha); })},
      {&op::Sub::op,
       pair_tiles<3>([]<class V>(V a, V b, V alpha) HWY_ATTR { return a - scaled(b, alpha); })},
  };
}

std::map<const Op*, ComplexTiles> arithmetic_table() {
  return {
      {&op::Add::op, pair_tiles<2>([]<class V>(V a, V b) HWY_ATTR { return a + b; })},
      {&op::Sub::op, pair_tiles<2>([]<class V>(V a, V b) HWY_ATTR { return a - b; })},
      {&op::Mul::op, pair_tiles<2>([]<class V>(V a, V b) HWY_ATTR { return times(a, b); })},
      {&op::TrueDivide::op, pair_tiles<2>([]<class V>(V a, V b) HWY_ATTR { return over(a, b); })},
      {&op::Neg::op, pair_tiles<1>([]<class V>(V z) HWY_ATTR { return hn::Neg(z); })},
      {&op::Where::op, pair_tiles<3>([]<class V>(V condition, V a, V b) HWY_ATTR {
         return hn::IfThenElse(hn::DupEven(condition) == hn::Zero(hn::DFromV<V>()), b, a);
       })},
      {&op::Abs::op, {{.arity = 1, .float32 = abs_tile<float>, .float64 = abs_tile<double>}, true}},
  };
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

const ComplexTiles* complex_vector_tiles(const Call& call) {
  static const auto kTable = SAMPAN_DISPATCH(arithmetic_table)();
  static const auto kScaled = SAMPAN_DISPATCH(scaled_table)();
  if (const auto sum = kScaled.find(&call.op); sum != kScaled.end()) {
    const Complex<double> alpha = call.attrs[0].as<Scalar>().to_complex();
    if (alpha.real != 1 || alpha.imag != 0) return &sum->second;
  }
  const auto found = kTable.find(&call.op);
  return found == kTable.end() ? nullptr : &found->second;
}

}  // namespace sampan::cpu
#endif
