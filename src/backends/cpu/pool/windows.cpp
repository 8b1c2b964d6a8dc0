#include "backends/cpu/pool/windows.h"

#include <algorithm>
#include <limits>

#define SAMPAN_SIMD_FILE "backends/cpu/pool/windows.cpp"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

template <class T, int64_t kWidth>
using PixelTag = hn::CappedTag<T, kWidth>;

template <class T, int64_t kWidth, bool kChoose>
void maxima_of(const WindowBatch<T> batch, TapIndex<T>* chosen) {
  using Limits = std::numeric_limits<T>;
  const PixelTag<T, kWidth> d;
  const PixelTag<TapIndex<T>, kWidth> di;
  constexpr int64_t kStep = hn::MaxLanes(PixelTag<T, kWidth>());
  constexpr int kVectors = kWidth / kStep;
  const auto lowest = hn::Set(d, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  int64_t tap = 0;
  for (int64_t i = 0; i < batch.count; ++i) {
    const int64_t end = batch.ends[i];
    auto here = hn::Set(di, static_cast<TapIndex<T>>(tap < end ? tap : -1));
    hn::Vec<decltype(d)> best[kVectors];
    hn::Vec<decltype(di)> place[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      best[j] = tap < end ? hn::LoadU(d, batch.from + batch.taps[tap] + j * kStep) : lowest;
      place[j] = here;
    }
    for (++tap; tap < end; ++tap) {
      here = hn::Add(here, hn::Set(di, 1));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        const auto value = hn::LoadU(d, batch.from + batch.taps[tap] + j * kStep);
        auto wins = hn::Gt(value, best[j]);
        if constexpr (Limits::has_quiet_NaN) wins = hn::Or(wins, hn::IsNaN(value));
        best[j] = hn::IfThenElse(wins, value, best[j]);
        if constexpr (kChoose) place[j] = hn::IfThenElse(hn::RebindMask(di, wins), here, place[j]);
      }
    }
    tap = end;
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      hn::StoreU(best[j], d, batch.to + i * kWidth + j * kStep);
      if constexpr (kChoose) hn::StoreU(place[j], di, chosen + i * kWidth + j * kStep);
    }
  }
}

template <class T, int64_t kWidth>
void sums_of(const WindowBatch<T> batch) {
  // A long window is summed in runs, which bounds the rounding error.
  constexpr int64_t kRun = 256;
  const PixelTag<T, kWidth> d;
  constexpr int64_t kStep = hn::MaxLanes(PixelTag<T, kWidth>());
  constexpr int kVectors = kWidth / kStep;
  int64_t tap = 0;
  for (int64_t i = 0; i < batch.count; ++i) {
    T* to = batch.to + i * kWidth;
    for (bool first = true; first || tap < batch.ends[i]; first = false) {
      hn::Vec<decltype(d)> sums[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[j] = hn::Zero(d);
      for (const int64_t end = std::min(batch.ends[i], tap + kRun); tap < end; ++tap) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[j] = hn::Add(sums[j], hn::LoadU(d, batch.from + batch.taps[tap] + j * kStep));
        }
      }
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        if (!first) sums[j] = hn::Add(sums[j], hn::LoadU(d, to + j * kStep));
        hn::StoreU(sums[j], d, to + j * kStep);
      }
    }
  }
}

template <class T>
void take_maxima(const WindowBatch<T>& batch, TapIndex<T>* chosen) {
  constexpr int64_t kMany = kPlanesAtOnce<T>;
  if (chosen == nullptr) {
    (batch.width == 1 ? maxima_of<T, 1, false> : maxima_of<T, kMany, false>)(batch, chosen);
  } else {
    (batch.width == 1 ? maxima_of<T, 1, true> : maxima_of<T, kMany, true>)(batch, chosen);
  }
}

template <class T>
void take_sums(const WindowBatch<T>& batch) {
  (batch.width == 1 ? sums_of<T, 1> : sums_of<T, kPlanesAtOnce<T>>)(batch);
}

template <class T>
void divide_pixels(T* pixels, const T* divisors, int64_t count, int64_t width) {
  const Tag<T> d;
  for (int64_t i = 0; i < count; ++i, pixels += width) {
    if (width == 1) {
      *pixels /= divisors[i];
      continue;
    }
    for (int64_t j = 0; j < kPlanesAtOnce<T>; j += kLanes<T>) {
      hn::StoreU(hn::Div(hn::LoadU(d, pixels + j), hn::Set(d, divisors[i])), d, pixels + j);
    }
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class T>
void take_maxima(const WindowBatch<T>& batch, TapIndex<T>* chosen) {
  SAMPAN_DISPATCH(take_maxima<T>)(batch, chosen);
}

template <class T>
void take_sums(const WindowBatch<T>& batch) {
  SAMPAN_DISPATCH(take_sums<T>)(batch);
}

template <class T>
void divide_pixels(T* pixels, const T* divisors, int64_t count, int64_t width) {
  SAMPAN_DISPATCH(divide_pixels<T>)(pixels, divisors, count, width);
}

template void take_maxima(const WindowBatch<float>&, int32_t*);
template void take_maxima(const WindowBatch<double>&, int64_t*);
template void take_maxima(const WindowBatch<int64_t>&, int64_t*);
template void take_sums(const WindowBatch<float>&);
template void take_sums(const WindowBatch<double>&);
template void divide_pixels(float*, const float*, int64_t, int64_t);
template void divide_pixels(double*, const double*, int64_t, int64_t);

}  // namespace sampan::cpu
#endif
