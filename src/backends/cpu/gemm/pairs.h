// bfloat16 products by an instruction that adds two neighbouring steps of a sum at once: AVX-512's
// VDPBF16PS. A 32-bit word holds such a pair, with the earlier step in its low half.
#pragma once

#include <cstdint>

#include "backends/cpu/gemm/gemm.h"
#include "sampan/half.h"

namespace sampan::cpu {

inline constexpr int64_t kPairRows = 6;
inline constexpr int64_t kPairColumns = 64;

/// For i < kPairRows, j < kPairColumns and p < pairs, adds to c[i * c_stride + j] the dot product
/// of the pairs a[i * pairs + p] and b[p * kPairColumns + j].
using PairTile = void (*)(const uint32_t* a, const uint32_t* b, int64_t pairs, float* c,
                          int64_t c_stride);

/// Null where the processor has no such instruction.
PairTile pair_instruction();

/// sums = a * b, on this thread. The rows and columns of `sums` are padded to whole tiles.
void multiply_pairs(PairTile tile, int64_t m, int64_t n, int64_t k, MatrixView<BFloat16> a,
                    MatrixView<BFloat16> b, float* sums);

}  // namespace sampan::cpu
