// KISS FFT's class template, on numbers that are vectors: each lane is a transform of its own.
// Include after simd.h.

#if defined(SAMPAN_FFT_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_FFT_LANES_INL
#undef SAMPAN_FFT_LANES_INL
#else
#define SAMPAN_FFT_LANES_INL
#endif

#include <complex>
#include <cstddef>
#include <utility>
#include <vector>

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// More lanes would only push a transform out of the cache sooner.
using LaneTag = hn::CappedTag<double, 4>;
inline constexpr int64_t kLaneCount = hn::MaxLanes(LaneTag());

/// Converts from and to a double, which is how the library computes its twiddle factors.
struct alignas(kLaneCount * sizeof(double)) Lanes {
  Lanes() = default;
  HWY_INLINE Lanes(hn::Vec<LaneTag> values) : values(values) {}
  HWY_INLINE Lanes(double value) : values(hn::Set(LaneTag(), value)) {}
  HWY_INLINE operator double() const { return hn::GetLane(values); }

  HWY_INLINE Lanes operator+(Lanes other) const { return values + other.values; }
  HWY_INLINE Lanes operator-(Lanes other) const { return values - other.values; }
  HWY_INLINE Lanes operator*(Lanes other) const { return values * other.values; }
  HWY_INLINE Lanes operator-() const { return hn::Neg(values); }

  hn::Vec<LaneTag> values;
};

HWY_INLINE Lanes operator*(size_t count, Lanes lanes) {
  return Lanes(static_cast<double>(count)) * lanes;
}

}  // namespace sampan::cpu::HWY_NAMESPACE

/// The general template is compiled for the baseline, and cannot inline wider vectors.
template <>
class std::complex<sampan::cpu::HWY_NAMESPACE::Lanes> {
 public:
  using value_type = sampan::cpu::HWY_NAMESPACE::Lanes;

  complex() = default;
  HWY_INLINE complex(value_type real, value_type imag) : real_(real), imag_(imag) {}
  HWY_INLINE value_type real() const { return real_; }
  HWY_INLINE value_type imag() const { return imag_; }

  HWY_INLINE complex operator+(const complex& z) const {
    return {real_ + z.real_, imag_ + z.imag_};
  }
  HWY_INLINE complex operator-(const complex& z) const {
    return {real_ - z.real_, imag_ - z.imag_};
  }
  HWY_INLINE complex operator*(value_type x) const { return {real_ * x, imag_ * x}; }
  HWY_INLINE complex operator*(const complex& z) const {
    return {hwy::HWY_NAMESPACE::NegMulAdd(imag_.values, z.imag_.values, (real_ * z.real_).values),
            hwy::HWY_NAMESPACE::MulAdd(imag_.values, z.real_.values, (real_ * z.imag_).values)};
  }
  HWY_INLINE complex& operator+=(const complex& z) { return *this = *this + z; }
  HWY_INLINE complex& operator*=(value_type x) { return *this = *this * x; }

 private:
  value_type real_;
  value_type imag_;
};

namespace sampan::cpu::HWY_NAMESPACE {
using Pack = std::complex<Lanes>;
}

/// Of the first lane: twiddle factors are the same in all.
template <>
inline sampan::cpu::HWY_NAMESPACE::Pack std::exp(const sampan::cpu::HWY_NAMESPACE::Pack& z) {
  const complex<double> value = exp(complex<double>(z.real(), z.imag()));
  return {value.real(), value.imag()};
}

namespace sampan::cpu::HWY_NAMESPACE {

// Inside this namespace, so that each instruction set has a copy compiled for it.
#undef KISSFFT_CLASS_HH
#include <kissfft.hh>

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_FFT_LANES_INL
