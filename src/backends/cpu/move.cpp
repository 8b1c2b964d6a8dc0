#include "backends/cpu/move.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#define SAMPAN_SIMD_FILE "backends/cpu/move.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void copy_run(T* to, const T* from, int64_t n) {
  const Tag<T> d;
  if (n * sizeof(T) > 2048) {
    std::memcpy(to, from, n * sizeof(T));
  } else if (n >= kLanes<T>) {
    const int64_t last = n - kLanes<T>;
    for (int64_t i = 0; i < last; i += kLanes<T>) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + last), d, to + last);
  } else {
    for (int64_t i = 0; i < n; ++i) to[i] = from[i];
  }
}

template <class T>
HWY_INLINE void fill_run(T* to, T value, int64_t n) {
  const Tag<T> d;
  const Vec<T> v = hn::Set(d, value);
  if (n < kLanes<T>) return store_n(v, d, to, n);
  const int64_t last = n - kLanes<T>;
#pragma GCC unroll 2
  for (int64_t i = 0; i < last; i += kLanes<T>) hn::StoreU(v, d, to + i);
  hn::StoreU(v, d, to + last);
}

/// The elements of a block, one at a time, with the longer side innermost.
template <class T>
void move_singly(Plane to, Plane from, int64_t rows, int64_t length) {
  if (length < rows && length < 8) {
    std::swap(to.step, to.row_step);
    std::swap(from.step, from.row_step);
    std::swap(rows, length);
  }
  // Bands keep the cache lines of a strided side in use from one row to the next.
  const int64_t band = rows > 1 ? 256 : length;
  for (int64_t column = 0; column < length; column += band) {
    const int64_t n = std::min(band, length - column);
    for (int64_t row = 0; row < rows; ++row) {
      T* out = reinterpret_cast<T*>(to.data) + row * to.row_step + column * to.step;
      const T* in =
          reinterpret_cast<const T*>(from.data) + row * from.row_step + column * from.step;
#pragma GCC unroll 4
      for (int64_t i = 0; i < n; ++i) out[i * to.step] = in[i * from.step];
    }
  }
}

/// For lanes too narrow for transpose_square: each round interleaves the two halves of the rows.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE void transpose_narrow(D d, const T* from, int64_t from_step, T* to, int64_t to_step) {
  constexpr int kSide = hn::MaxLanes(D());
  hn::Vec<D> rows[kSide];
  hn::Vec<D> mixed[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(d, from + i * from_step);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      mixed[i] = hn::InterleaveLower(d, rows[i / 2], rows[(i + kSide) / 2]);
      mixed[i + 1] = hn::InterleaveUpper(d, rows[i / 2], rows[(i + kSide) / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_step);
}

template <class T>
void transpose(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  // Squares of at most 256 bits: wider ones leave more of a small matrix to the edges.
  const hn::CappedTag<T, (sizeof(T) < 4 ? 16 : 32) / sizeof(T)> d;
  constexpr int64_t kSide = hn::MaxLanes(decltype(d)());
  constexpr int64_t kBand = 64;
  constexpr int64_t kLine = 64 / sizeof(T);
  if (rows < kSide || length < kSide) return move_singly<T>(to, from, rows, length);
  T* const out = reinterpret_cast<T*>(to.data);
  const T* const in = reinterpret_cast<const T*>(from.data);
  const int64_t out_step = to.row_step;
  const int64_t in_step = from.step;
  for (int64_t top = 0; top < rows; top += kBand) {
    const int64_t bottom = std::min(top + kBand, rows);
    for (int64_t left = 0; left < length; left += kLine) {
      const int64_t right = std::min(left + kLine, length);
      for (int64_t row = top; row < bottom; row += kSide) {
        // A square at an edge overlaps the one before it.
        const int64_t r = std::min(row, rows - kSide);
        for (int64_t column = left; column < right; column += kSide) {
          const int64_t c = std::min(column, length - kSide);
          if constexpr (sizeof(T) < 4) {
            transpose_narrow(d, in + c * in_step + r, in_step, out + r * out_step + c, out_step);
          } else {
            transpose_square(d, in + c * in_step + r, in_step, out + r * out_step + c, out_step);
          }
        }
      }
    }
  }
}

template <class T>
void move_as(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  if (to.step == 1 && from.is_transposed()) return transpose<T>(to, from, rows, length);
  if (to.step != 1 || from.step > 1 || length < 4) return move_singly<T>(to, from, rows, length);
  T* out = reinterpret_cast<T*>(to.data);
  const T* in = reinterpret_cast<const T*>(from.data);
  const int64_t out_step = to.row_step;
  const int64_t in_step = from.row_step;
  if (from.step == 0) {
    for (int64_t r = 0; r < rows; ++r) fill_run(out + r * out_step, in[r * in_step], length);
  } else if (out != in || out_step != in_step) {
    for (int64_t r = 0; r < rows; ++r) copy_run(out + r * out_step, in + r * in_step, length);
  }
}

template <class To, class From>
HWY_INLINE To cast_value(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr auto kLowest = static_cast<From>(hwy::LowestValue<Wide>());
    const bool fits = (value > kLowest) & (value < -kLowest);
    return static_cast<To>(static_cast<Wide>(fits ? value : kLowest));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

/// Bools are handled as bytes, which compilers vectorise.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
void cast_plain(void* HWY_RESTRICT to, const void* HWY_RESTRICT from, int64_t n) {
  const auto one = [&](int64_t i) HWY_ATTR {
    const Stored<From> value = static_cast<const Stored<From>*>(from)[i];
    if constexpr (std::is_same_v<To, bool> || std::is_same_v<From, bool>) {
      static_cast<Stored<To>*>(to)[i] = static_cast<Stored<To>>(static_cast<uint8_t>(value != 0));
    } else {
      static_cast<To*>(to)[i] = cast_value<To>(value);
    }
  };
  // At -O2, only a loop of a fixed length is vectorised.
  constexpr int64_t kBlock = 32;
  int64_t i = 0;
  for (; i + kBlock <= n; i += kBlock) {
#pragma GCC ivdep
    for (int64_t j = 0; j < kBlock; ++j) one(i + j);
  }
  for (; i < n; ++i) one(i);
}

template <class T>
void cast_same(void* to, const void* from, int64_t n) {
  std::memcpy(to, from, n * sizeof(T));
}

template <class To, class From>
void cast_half(void* to, const void* from, int64_t n) {
  convert_runs(static_cast<To*>(to), 0, static_cast<const From*>(from), 0, 1, n);
}

template <class To, class From>
constexpr Cast pick_cast() {
  if constexpr (std::is_same_v<To, From>) {
    return cast_same<hwy::UnsignedFromSize<sizeof(To)>>;
  } else if constexpr (std::is_arithmetic_v<To> && std::is_arithmetic_v<From>) {
    return cast_plain<To, From>;
  } else if constexpr (std::is_same_v<To, float> || std::is_same_v<From, float>) {
    return cast_half<To, From>;
  } else {
    return nullptr;
  }
}

}  // namespace

Cast find_cast(DType to, DType from) {
  static constexpr auto kCasts = [] {
    std::array<Cast, kRealDTypeCount * kRealDTypeCount> casts{};
    for (size_t i = 0; i < casts.size(); ++i) {
      visit_dtype(static_cast<DType>(i / kRealDTypeCount), [&]<class To>(std::type_identity<To>) {
        visit_dtype(
            static_cast<DType>(i % kRealDTypeCount),
            [&]<class From>(std::type_identity<From>) { casts[i] = pick_cast<To, From>(); });
      });
    }
    return casts;
  }();
  return kCasts[static_cast<size_t>(to) * kRealDTypeCount + static_cast<size_t>(from)];
}

void move_elements(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  // clang-format off
  switch (itemsize(to.dtype)) {
    case 1: return move_as<uint8_t>(to, from, rows, length);
    case 2: return move_as<uint16_t>(to, from, rows, length);
    case 4: return move_as<uint32_t>(to, from, rows, length);
    default: return move_as<uint64_t>(to, from, rows, length);
  }
  // clang-format on
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

Cast find_cast(DType to, DType from) {
  static const auto kFind = SAMPAN_DISPATCH(find_cast);
  return kFind(to, from);
}

void move_elements(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  static const auto kMove = SAMPAN_DISPATCH(move_elements);
  kMove(to, from, rows, length);
}

}  // namespace sampan::cpu
#endif
