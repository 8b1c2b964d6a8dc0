#pragma once

#include <cstdint>

#include "backends/cpu/gemm/gemm.h"

namespace sampan::cpu {

/// How a product is computed. Each method sums in its own order, so it is chosen once, for the
/// whole product, and every part of the product follows it.
enum class GemmMethod : uint8_t {
  kTiles,         // Register tiles over cache-sized blocks of b.
  kRowSweep,      // Few rows: b streams past once, a few of its rows at a time.
  kDotsOfRows,    // Few rows, against a b whose columns are contiguous.
  kDotsOfColumns  // Few columns, against an a whose rows are contiguous.
};

/// The most rows or columns that count as few.
inline constexpr int64_t kSkinny = 4;

/// A skinny product is bound by reading its large operand, and takes this many far-apart runs of it
/// at once: a core then fetches over half as much again as from one, even with prefetching.
inline constexpr int kStreams = 4;

/// Packing an element takes as long as this many multiply-adds of the register tile.
inline constexpr int64_t kPackCost = 12;

struct TileShape {
  int64_t rows;
  int64_t columns;
};
template <class T>
TileShape tile_shape();

/// A rectangle of the result. `column` is a multiple of the tile's width.
struct GemmPart {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// A small result gives threads too little to divide, so its long sums are cut into this many
/// slices.
int64_t count_slices(int64_t count, int64_t m, int64_t n, int64_t k);

/// Divides `count` products of the same sizes into parts, and has the threads multiply them.
void share_products(int64_t count, int64_t m, int64_t n, int64_t k, TileShape tile, int64_t threads,
                    FunctionRef<void(int64_t index, const GemmPart&)> multiply);

/// Computes one part on the calling thread. k is not zero; the addend's column stride is 0 or 1.
template <class T>
void multiply_part(const Gemm<T>& product, GemmMethod method, const GemmPart& part);

}  // namespace sampan::cpu
