// Makes tile functions out of a generic lambda on vectors. Include after simd.h.

#if defined(SAMPAN_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_TILE_INL
#undef SAMPAN_TILE_INL
#else
#define SAMPAN_TILE_INL
#endif

#include <utility>

#include "backends/cpu/math-inl.h"
#include "backends/cpu/pointwise/tile.h"

/// The tiles that the per-target function `make` returns.
#define SAMPAN_VECTOR_TILES(make) SAMPAN_TILES(SAMPAN_DISPATCH(make))

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

using vmath::splat;

template <class V>
inline constexpr bool kIsReal = hwy::IsFloat<hn::TFromV<V>>();

/// Sets the tile's output to f of its inputs number K..., a vector at a time.
template <class T, class F, size_t... K>
HWY_INLINE void map_vectors(const Tile& tile, const F& f, std::index_sequence<K...>) {
  const Tag<T> d;
  // A repeated input is read from one vector over and over, so that one loop serves every mixture.
  HWY_ALIGN T splats[sizeof...(K)][kLanes<T>];
  const T* in[] = {static_cast<const T*>(tile.in[K])...};
  const int64_t steps[] = {(tile.repeated[K] ? 0 : kLanes<T>)...};
  ((tile.repeated[K] ? hn::Store(hn::Set(d, *in[K]), d, splats[K]), in[K] = splats[K] : in[K]),
   ...);

  T* out = static_cast<T*>(tile.out);
  const int64_t rest = tile.length % kLanes<T>;
  for (const T* const end = out + (tile.length - rest); out != end; out += kLanes<T>) {
    hn::StoreU(f(hn::LoadU(d, in[K])...), d, out);
    ((in[K] += steps[K]), ...);
  }
  if (rest > 0) store_n(f(load_n(d, in[K], rest)...), d, out, rest);
}

template <class T, size_t Arity, class F>
HWY_FLATTEN void vector_tile(const Tile& tile) {
  map_vectors<T>(tile, F(), std::make_index_sequence<Arity>());
}

/// The compute types that an operation has tiles for.
enum Types : uint8_t {
  kBools = 1,
  kIntegers = 2,
  kReals = 4,
  kBytes = 8,
  kNumbers = kIntegers | kReals,
  kAllTypes = kBools | kBytes | kNumbers
};

template <size_t Arity, int kTypes, class F>
Tiles vector_tiles(F /*f*/, Grain grain = Grain::kArithmetic) {
  Tiles tiles{Arity, grain};
  if constexpr ((kTypes & kBools) != 0) tiles.boolean = vector_tile<uint8_t, Arity, F>;
  if constexpr ((kTypes & kBytes) != 0) tiles.uint8 = vector_tile<uint8_t, Arity, F>;
  if constexpr ((kTypes & kIntegers) != 0) {
    tiles.int32 = vector_tile<int32_t, Arity, F>;
    tiles.int64 = vector_tile<int64_t, Arity, F>;
  }
  if constexpr ((kTypes & kReals) != 0) {
    tiles.float32 = vector_tile<float, Arity, F>;
    tiles.float64 = vector_tile<double, Arity, F>;
  }
  return tiles;
}

template <size_t Arity, class F>
Tiles transcendental_tiles(F f) {
  return vector_tiles<Arity, kReals>(f, Grain::kTranscendental);
}

/// 1 where the mask is set, and 0 elsewhere.
template <class V, class M>
HWY_INLINE V truth(M mask) {
  return hn::IfThenElseZero(mask, splat<V>(1));
}

/// NaN if either is, as in smaller.
template <class V>
HWY_INLINE V larger(V a, V b) {
  if constexpr (kIsReal<V>) {
    return hn::IfThenElse(hn::IsNaN(b), b, vmath::at_least(a, b));
  } else {
    return hn::Max(a, b);
  }
}

template <class V>
HWY_INLINE V smaller(V a, V b) {
  if constexpr (kIsReal<V>) {
    return hn::IfThenElse(hn::IsNaN(b), b, vmath::at_most(a, b));
  } else {
    return hn::Min(a, b);
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_TILE_INL
