// Elementary functions of float and double vectors, as in vmath::exp(v). Include after simd.h.
//
// They hold over the whole range, with NaN, infinities, signed zeros and subnormal results, to
// within 2.5 ulp (erfc: 4; normal_cdf: 7). A lane's result never depends on the other lanes.

#if defined(SAMPAN_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_MATH_INL
#undef SAMPAN_MATH_INL
#else
#define SAMPAN_MATH_INL
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/coefficients.h"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE::vmath {

template <class V>
using Lane = hn::TFromV<V>;
template <class V>
using Bits = hn::RebindToUnsigned<hn::DFromV<V>>;
template <class V>
inline constexpr bool kIsFloat = sizeof(Lane<V>) == 4;
template <class V>
inline constexpr int kMantissaBits = std::numeric_limits<Lane<V>>::digits - 1;
template <class V>
inline constexpr int kExponentBias = std::numeric_limits<Lane<V>>::max_exponent - 1;
/// Adding this rounds a number to an integer, which is then in the low bits of the sum.
template <class V>
inline constexpr double kRounder = kIsFloat<V> ? 0x1.8p23 : 0x1.8p52;

template <class V>
HWY_INLINE V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

/// One constant for float and another for double.
template <class V>
HWY_INLINE V splat(double for_float, double for_double) {
  return splat<V>(kIsFloat<V> ? for_float : for_double);
}

/// x, or `low` where x is below it. NaN in x stays, as it does in at_most.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}

template <class V>
HWY_INLINE V at_most(V x, V high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}

/// The first kCount coefficients, highest power first, multiplied by the constant `scale`.
template <const auto& kCoefficients, size_t kCount = kCoefficients.size(), class V>
HWY_INLINE V polynomial(V x, double scale = 1) {
  // Only as a constant expression is it folded in position-independent code.
  constexpr double kLast = kCoefficients[kCount - 1];
  if constexpr (kCount == 1) {
    return splat<V>(kLast * scale);
  } else {
    return hn::MulAdd(polynomial<kCoefficients, kCount - 1>(x, scale), x, splat<V>(kLast * scale));
  }
}

/// What rounding took from `product`, which is a * b.
template <class V>
HWY_INLINE V product_error(V a, V b, V product) {
  if constexpr (HWY_TARGET != HWY_SSE4) {
    return hn::MulSub(a, b, product);
  } else {
    constexpr int kLow = kMantissaBits<V> / 2 + 1;
    const V mask = hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<kLow>(hn::Not(hn::Zero(Bits<V>()))));
    const V a_high = hn::And(a, mask);
    const V b_high = hn::And(b, mask);
    return (a_high * b_high - product) + a_high * (b - b_high) + (a - a_high) * b;
  }
}

/// `result`, with function(x, y) in the chosen lanes: for arguments too rare to vectorise.
template <class V, class M>
HWY_NOINLINE V patch_lanes(V result, M chosen, Lane<V> (*function)(Lane<V>, Lane<V>), V x, V y) {
  const hn::DFromV<V> d;
  constexpr size_t kCount = hn::MaxLanes(hn::DFromV<V>());
  Lane<V> first[kCount];
  Lane<V> second[kCount];
  hn::StoreU(x, d, first);
  hn::StoreU(y, d, second);
  for (size_t i = 0; i < kCount; ++i) first[i] = function(first[i], second[i]);
  return hn::IfThenElse(chosen, hn::LoadU(d, first), result);
}

namespace detail {

/// x = n ln(2) + rest, with 2^(n + shift) as `power`: 0 just below the normal range.
template <class V>
struct Reduced {
  V rest;
  V power;
};

template <class V>
HWY_INLINE V ln2_high() {
  return splat<V>(0x1.62e8p-1, 0x1.62e42fefa4p-1);
}

template <class V>
HWY_INLINE V ln2_low() {
  return splat<V>(-0x1.e8082e3086543p-16, -0x1.8432a1b0e2634p-43);
}

template <class V>
HWY_INLINE V shifted_rounder(int shift) {
  return splat<V>(kRounder<V> + kExponentBias<V> + shift);
}

template <class V>
HWY_INLINE Reduced<V> reduce_by_ln2(V x, V rounder) {
  const V sum = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
  const V n = sum - rounder;
  const auto bits = hn::ShiftLeft<kMantissaBits<V>>(hn::BitCast(Bits<V>(), sum));
  return {hn::NegMulAdd(n, ln2_low<V>(), hn::NegMulAdd(n, ln2_high<V>(), x)),
          hn::BitCast(hn::DFromV<V>(), bits)};
}

template <class V>
HWY_INLINE V scaled_exp(V rest, double scale) {
  const V unit = splat<V>(scale);
  const V tail = polynomial<Coefficients<Lane<V>>::kExp>(rest, scale);
  return hn::MulAdd(hn::MulAdd(tail, rest, unit), rest, unit);
}

// A power of two that is 2^kShift too large stays normal for as long as the result is not zero, so
// that one multiplication rounds into the subnormal range.
inline constexpr int kShift = 64;
inline constexpr double kUnshift = 0x1p-64;

/// Where the shifted power is exactly zero, which is far cheaper than an underflow.
template <class V>
HWY_INLINE V lowest_exponent() {
  return splat<V>(-(kExponentBias<V> + kShift) * std::numbers::ln2);
}

/// |x|, up to where exp(-rate x^2) reaches that point.
template <class V>
HWY_INLINE V within_gaussian(V x, double rate) {
  const double reach = std::sqrt((kExponentBias<V> + kShift) * std::numbers::ln2 / rate);
  return at_most(hn::Abs(x), splat<V>(reach));
}

}  // namespace detail

/// exp(x) at its fastest, for x that is NaN or no more than 40.
template <class V>
HWY_INLINE V exp_nonpositive(V x) {
  const auto [rest, power] = detail::reduce_by_ln2(at_least(x, detail::lowest_exponent<V>()),
                                                   detail::shifted_rounder<V>(detail::kShift));
  return detail::scaled_exp(rest, detail::kUnshift) * power;
}

template <class V>
HWY_INLINE V exp(V x) {
  const auto positive = x > splat<V>(0);
  const V rounder = hn::IfThenElse(positive, detail::shifted_rounder<V>(-detail::kShift),
                                   detail::shifted_rounder<V>(detail::kShift));
  const V undo =
      hn::IfThenElse(positive, splat<V>(1 / detail::kUnshift), splat<V>(detail::kUnshift));
  const V bounded = at_most(at_least(x, detail::lowest_exponent<V>()), splat<V>(89, 710));
  const auto [rest, power] = detail::reduce_by_ln2(bounded, rounder);
  return detail::scaled_exp(rest, 1) * power * undo;
}

/// exp(-rate x^2) for a rate of 1 or 1/2, without the error of rounding the square.
template <class V>
HWY_INLINE V gaussian(V x, double rate) {
  const V a = detail::within_gaussian(x, rate);
  const V b = a * splat<V>(-rate);
  const V square = a * b;
  const auto [rest, power] =
      detail::reduce_by_ln2(square, detail::shifted_rounder<V>(detail::kShift));
  return detail::scaled_exp(rest + product_error(a, b, square), detail::kUnshift) * power;
}

namespace detail {

/// expm1(x) * 2^shift, for x at which 2^(n + shift) is normal.
template <class V>
HWY_INLINE V shifted_expm1(V x, int shift) {
  const auto [rest, power] = reduce_by_ln2(x, shifted_rounder<V>(shift));
  const V small = hn::MulAdd(polynomial<Coefficients<Lane<V>>::kExp>(rest), rest * rest, rest);
  return hn::MulAdd(small, power, power - splat<V>(std::ldexp(1.0, shift)));
}

}  // namespace detail

template <class V>
HWY_INLINE V expm1(V x) {
  const V half = detail::shifted_expm1(at_most(at_least(x, splat<V>(-40)), splat<V>(89, 710)), -1);
  return hn::IfThenElse(hn::Abs(x) < splat<V>(0x1p-60), x, half + half);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V a = at_most(hn::Abs(x), splat<V>(10, 20));
  const V e = detail::shifted_expm1(a + a, 0);
  return hn::CopySignToAbs(e / (e + splat<V>(2)), x);
}

/// exp(-|x|).
template <class V>
HWY_INLINE V decay(V x) {
  return exp_nonpositive(hn::Or(x, splat<V>(-0.0)));
}

/// exp(-|x|) and expm1(-|x|), which share most of their work.
template <class V>
HWY_INLINE void decay_and_deficit(V x, V& decay, V& deficit) {
  const V bounded = at_least(hn::Or(x, splat<V>(-0.0)), detail::lowest_exponent<V>());
  const auto [rest, shifted] =
      detail::reduce_by_ln2(bounded, detail::shifted_rounder<V>(detail::kShift));
  const V unit = splat<V>(detail::kUnshift);
  const V slope =
      hn::MulAdd(polynomial<Coefficients<Lane<V>>::kExp>(rest, detail::kUnshift), rest, unit);
  decay = hn::MulAdd(slope, rest, unit) * shifted;
  deficit = hn::MulAdd(slope * rest, shifted, hn::MulSub(shifted, unit, splat<V>(1)));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat<V>(1);
  const V e = decay(x);
  return hn::IfThenElse(x < splat<V>(0), e, one) / (one + e);
}

template <class V>
HWY_INLINE V log(V x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const hn::DFromV<V> d;
  const auto bits = [](V v) HWY_ATTR { return hn::BitCast(Bits<V>(), v); };
  const V one = splat<V>(1);
  const auto tiny = x < splat<V>(std::numeric_limits<Lane<V>>::min());
  const auto raw = bits(hn::IfThenElse(tiny, x * splat<V>(1 / detail::kUnshift), x));

  // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto exponent =
      hn::ShiftRight<kMantissaBits<V>>(raw + (bits(one) - bits(splat<V>(std::numbers::sqrt2 / 2))));
  const V f = hn::BitCast(d, raw + bits(one) - hn::ShiftLeft<kMantissaBits<V>>(exponent)) - one;
  const V n = hn::BitCast(d, exponent | bits(splat<V>(kRounder<V>))) -
              hn::IfThenElse(tiny, detail::shifted_rounder<V>(detail::kShift),
                             detail::shifted_rounder<V>(0));

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f leaves the rounding of s in a small term.
  const V s = f / (f + splat<V>(2));
  const V z = s * s;
  const V deficit = hn::NegMulAdd(z, polynomial<Coefficients<Lane<V>>::kLog>(z), f);
  const V small = hn::NegMulAdd(s, deficit, n * detail::ln2_low<V>());
  const V result = hn::MulAdd(n, detail::ln2_high<V>(), f + small);

  const V outside = hn::IfThenElse(x == splat<V>(0), splat<V>(-kInfinity),
                                   splat<V>(std::numeric_limits<double>::quiet_NaN()));
  return hn::IfThenElse(x > splat<V>(0), hn::IfThenElse(x == splat<V>(kInfinity), x, result),
                        outside);
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V one = splat<V>(1);
  const V sum = one + x;
  const V lost = (x - (sum - one)) / sum;
  const V result = log(sum) + hn::IfThenZeroElse(hn::IsNaN(lost), lost);
  return hn::IfThenElse(sum == one, x, result);
}

namespace detail {

/// x - n pi/2. The leading parts of pi/2 have 33 bits, so their products with n are exact.
template <class V>
HWY_INLINE V reduce_by_half_pi(V x, V n) {
  if constexpr (kIsFloat<V>) {
    const hn::DFromV<V> d;
    const hn::Half<decltype(d)> half;
    const hn::Repartition<double, decltype(d)> wide;
    const auto reduce = [&](auto x_half, auto n_half) HWY_ATTR {
      const auto count = hn::PromoteTo(wide, n_half);
      const auto rest =
          hn::NegMulAdd(count, hn::Set(wide, 0x1.921fb544p+0), hn::PromoteTo(wide, x_half));
      return hn::DemoteTo(half, hn::NegMulAdd(count, hn::Set(wide, 0x1.0b4611a626331p-34), rest));
    };
    return hn::Combine(d, reduce(hn::UpperHalf(half, x), hn::UpperHalf(half, n)),
                       reduce(hn::LowerHalf(half, x), hn::LowerHalf(half, n)));
  } else {
    const V first = hn::NegMulAdd(n, splat<V>(0x1.921fb544p+0), x);
    const V part = n * splat<V>(0x1.0b4611a6p-34);
    const V second = first - part;
    const V tail = hn::NegMulAdd(n, splat<V>(0x1.3198a2ep-69), (first - second) - part);
    return hn::NegMulAdd(n, splat<V>(0x1.b839a252049c1p-104), second + tail);
  }
}

template <class T>
T library_turned_sin(T x, T quarters) {
  return quarters == 0 ? std::sin(x) : std::cos(x);
}

/// sin(x + quarters pi/2), for 0 or 1 quarters.
template <class V>
HWY_INLINE V turned_sin(V x, int quarters) {
  const hn::DFromV<V> d;
  const Bits<V> du;
  const V rounder = splat<V>(kRounder<V> + quarters);
  const V sum = hn::MulAdd(x, splat<V>(2 * std::numbers::inv_pi), rounder);
  const V r = reduce_by_half_pi(x, sum - rounder);
  const V z = r * r;
  const V sine = hn::MulAdd(polynomial<Coefficients<Lane<V>>::kSin>(z), z * r, r);
  const V cosine = hn::MulAdd(polynomial<Coefficients<Lane<V>>::kCos>(z), z, splat<V>(1));
  const auto quadrant = hn::BitCast(du, sum);
  const auto odd = hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(du, 1)));
  const V flip = hn::BitCast(d, hn::ShiftLeft<8 * sizeof(Lane<V>) - 2>(quadrant & hn::Set(du, 2)));
  const V result = hn::Xor(hn::IfThenElse(odd, cosine, sine), flip);
  const auto huge = hn::Abs(x) > splat<V>(0x1p18, 0x1p20);
  if (HWY_LIKELY(hn::AllFalse(d, huge))) return result;
  return patch_lanes(result, huge, library_turned_sin<Lane<V>>, x, splat<V>(quarters));
}

/// erfc(a rate), given `bell` = exp(-(a rate)^2), for a >= 0.
template <class V>
HWY_INLINE V erfc_from_bell(V a, double rate, V bell) {
  const V bounded = at_most(a, splat<V>(10.6 / rate, 27.6 / rate));
  const V v = bounded / (bounded + splat<V>(3 / rate));
  const V excess = v * polynomial<Coefficients<Lane<V>>::kErfc>(v - splat<V>(0.5));
  return hn::MulAdd(bell, excess, bell) / hn::MulAdd(bounded, splat<V>(2 * rate), splat<V>(1));
}

}  // namespace detail

template <class V>
HWY_INLINE V sin(V x) {
  return hn::IfThenElse(x == splat<V>(0), x, detail::turned_sin(x, 0));
}

template <class V>
HWY_INLINE V cos(V x) {
  return detail::turned_sin(x, 1);
}

template <class V>
HWY_INLINE V erfc(V x) {
  const V tail = detail::erfc_from_bell(hn::Abs(x), 1, gaussian(x, 1));
  return hn::IfThenElse(x < splat<V>(0), splat<V>(2) - tail, tail);
}

template <class V>
HWY_INLINE V erf(V x) {
  const V a = hn::Abs(x);
  const V near = hn::MulAdd(polynomial<Coefficients<Lane<V>>::kErf>(a * a), a, a);
  const V far = splat<V>(1) - detail::erfc_from_bell(a, 1, gaussian(a, 1));
  return hn::CopySignToAbs(hn::IfThenElse(a < splat<V>(1), near, far), x);
}

/// The standard normal distribution function, given `bell` = gaussian(x, 0.5).
template <class V>
HWY_INLINE V normal_cdf(V x, V bell) {
  V tail;
  if constexpr (kIsFloat<V>) {
    // GELU's speed is worth the 3 ulp that this shorter form loses.
    const V a = detail::within_gaussian(x, 0.5);
    tail = bell * (polynomial<Coefficients<float>::kTailAbove>(a) /
                   polynomial<Coefficients<float>::kTailBelow>(a));
  } else {
    tail = detail::erfc_from_bell(hn::Abs(x), std::numbers::sqrt2 / 2, bell) * splat<V>(0.5);
  }
  return hn::IfThenElse(x < splat<V>(0), tail, splat<V>(1) - tail);
}

template <class V>
HWY_INLINE V normal_cdf(V x) {
  return normal_cdf(x, gaussian(x, 0.5));
}

}  // namespace sampan::cpu::HWY_NAMESPACE::vmath
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_MATH_INL
