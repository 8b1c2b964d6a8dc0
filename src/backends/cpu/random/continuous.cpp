// Random real numbers, and dropout.
#include <algorithm>
#include <limits>
#include <numbers>

#include "backends/cpu/kernel.h"
#include "backends/cpu/random/philox.h"
#include "backends/cpu/real.h"
#include "core/int_math.h"
#include "schema/random.h"

#define SAMPAN_SIMD_FILE "backends/cpu/random/continuous.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/math-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// The random bits of one number of type T.
template <class T>
using Bits = hwy::MakeUnsigned<T>;

/// The highest kBits bits, as a fraction below 1.
template <class T, int kBits = std::numeric_limits<T>::digits>
HWY_INLINE Vec<T> fraction(Vec<Bits<T>> bits) {
  const auto whole = hn::ShiftRight<8 * sizeof(T) - kBits>(bits);
  return hn::Mul(hn::ConvertTo(Tag<T>(), hn::BitCast(Tag<hwy::MakeSigned<T>>(), whole)),
                 splat<T>(1.0 / static_cast<double>(uint64_t{1} << kBits)));
}

template <class T>
HWY_INLINE Vec<T> fraction_at(const uint32_t* words, int64_t index) {
  return fraction<T>(hn::LoadU(Tag<Bits<T>>(), reinterpret_cast<const Bits<T>*>(words) + index));
}

template <class T>
void uniform(const Tensor& key, const Tensor& out) {
  T* const values = out.mutable_data<T>();
  const auto fill = [&](int64_t begin, int64_t size, const uint32_t* words) HWY_ATTR {
    T* const to = values + begin;
    sweep<T>(size, [=](auto at) SAMPAN_BODY { at.store(fraction_at<T>(words, at.index), to); });
  };
  for_each_chunk(key, out.count(), sizeof(T) / 4, fill);
}

// Box and Muller: an even element's bits give a radius, and the next element's an angle.
template <class T>
void gaussian(const Tensor& key, const Tensor& out) {
  // Small fractions keep more bits than T has digits, which lengthens the tails.
  constexpr int kRadiusBits = 8 * sizeof(T) - 1;
  T* const values = out.mutable_data<T>();
  const auto fill = [&](int64_t begin, int64_t size, const uint32_t* words) HWY_ATTR {
    const Vec<T> half_step = splat<T>(0.5 / static_cast<double>(uint64_t{1} << kRadiusBits));
    T pairs[kChunkWords * 4 / sizeof(T)];
    for (int64_t i = 0; i < size; i += 2 * kLanes<T>) {
      Vec<Bits<T>> even;
      Vec<Bits<T>> odd;
      hn::LoadInterleaved2(Tag<Bits<T>>(), reinterpret_cast<const Bits<T>*>(words) + i, even, odd);
      const Vec<T> area = hn::Add(fraction<T, kRadiusBits>(even), half_step);
      const Vec<T> radius = hn::Sqrt(hn::Mul(vmath::log(area), splat<T>(-2)));
      const Vec<T> angle = hn::Mul(fraction<T>(odd), splat<T>(2 * std::numbers::pi));
      hn::StoreInterleaved2(hn::Mul(radius, vmath::cos(angle)), hn::Mul(radius, vmath::sin(angle)),
                            Tag<T>(), pairs + i);
    }
    std::copy_n(pairs, size, values + begin);
  };
  for_each_chunk(key, out.count(), sizeof(T) / 4, fill);
}

void dropout(const op::RawDropout& a, const Tensor& out) {
  const auto* const input = a.input.data<float>();
  auto* const output = out.mutable_data<float>();
  const auto fill = [&](int64_t begin, int64_t size, const uint32_t* words) HWY_ATTR {
    const Vec<float> p = splat<float>(a.p);
    const Vec<float> scale = splat<float>(a.p == 1 ? 0 : 1 / (1 - a.p));
    const float* const from = input + begin;
    float* const to = output + begin;
    sweep<float>(size, [&](auto at) SAMPAN_BODY {
      const auto dropped = hn::Lt(fraction_at<float>(words, at.index), p);
      at.store(hn::Mul(at.load(from), hn::IfThenZeroElse(dropped, scale)), to);
    });
  };
  for_each_chunk(a.key, out.count(), 1, fill);
}

void draw_kept(Generator::Key key, double p, int64_t first, int64_t count, bool* kept) {
  const Tag<int32_t> wide;
  const hn::Rebind<uint8_t, Tag<int32_t>> narrow;
  alignas(64) uint32_t words[kChunkWords];
  alignas(64) uint8_t flags[kChunkWords];
  for (const int64_t end = first + count; first < end;) {
    const int64_t skipped = first % 4;
    const int64_t size = std::min(kChunkWords, skipped + end - first);
    philox_blocks(key, first / 4, round_up(size, 64) / 4, words);
    for (int64_t i = 0; i < size; i += kLanes<float>) {
      const auto dropped = hn::Lt(fraction_at<float>(words, i), splat<float>(p));
      const auto flag = hn::IfThenZeroElse(hn::RebindMask(wide, dropped), hn::Set(wide, 1));
      hn::StoreU(hn::DemoteTo(narrow, flag), narrow, flags + i);
    }
    std::memcpy(kept, flags + skipped, size - skipped);
    kept += size - skipped;
    first += size - skipped;
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

void run_uniform(const op::RawUniform& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(uniform, a.dtype)(a.key, out[0]);
}

void run_gaussian(const op::RawGaussian& a, Outputs out) {
  SAMPAN_DISPATCH_REAL(gaussian, a.dtype)(a.key, out[0]);
}

bool accepts_dropout(const op::RawDropout& a) {
  return a.input.dtype() == DType::Float32 && a.input.is_contiguous();
}

void run_dropout(const op::RawDropout& a, Outputs out) { SAMPAN_DISPATCH(dropout)(a, out[0]); }

}  // namespace

void draw_kept(Generator::Key key, double p, int64_t first, int64_t count, bool* kept) {
  SAMPAN_DISPATCH(draw_kept)(key, p, first, count, kept);
}

SAMPAN_CPU_KERNEL(RawUniform, run_uniform);
SAMPAN_CPU_KERNEL(RawGaussian, run_gaussian);
SAMPAN_CPU_KERNEL(RawDropout, run_dropout, accepts_dropout);

}  // namespace sampan::cpu
#endif
