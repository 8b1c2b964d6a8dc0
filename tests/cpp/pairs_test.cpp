#include "backends/cpu/gemm/pairs.h"

#include <gtest/gtest.h>

#include <bit>
#include <vector>

#include "core/int_math.h"

namespace sampan::cpu {
namespace {

/// VDPBF16PS as Intel's manual defines it, for numbers that are not subnormal.
void modelled_tile(const uint32_t* a, const uint32_t* b, int64_t pairs, float* c, int64_t stride) {
  const auto low = [](uint32_t word) { return std::bit_cast<float>(word << 16U); };
  const auto high = [](uint32_t word) { return std::bit_cast<float>(word & 0xffff0000U); };
  for (int64_t i = 0; i < kPairRows; ++i) {
    for (int64_t j = 0; j < kPairColumns; ++j) {
      for (int64_t p = 0; p < pairs; ++p) {
        c[i * stride + j] += high(a[i * pairs + p]) * high(b[p * kPairColumns + j]);
        c[i * stride + j] += low(a[i * pairs + p]) * low(b[p * kPairColumns + j]);
      }
    }
  }
}

/// Small integers, so that every order of summation is exact.
void check(PairTile tile, int64_t m, int64_t n, int64_t k, bool transposed) {
  std::vector<BFloat16> values((m + n) * k);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = BFloat16(static_cast<float>(i * i % 23) - 9);
  const MatrixView<BFloat16> a{values.data(), transposed ? 1 : k, transposed ? m : 1};
  const MatrixView<BFloat16> b{&values[m * k], transposed ? 1 : n, transposed ? k : 1};
  const int64_t width = round_up(n, kPairColumns);
  std::vector<float> sums(round_up(m, kPairRows) * width, -1);
  multiply_pairs(tile, m, n, k, a, b, sums.data());
  for (int64_t at = 0; at < m * n; ++at) {
    float expected = 0;
    for (int64_t step = 0; step < k; ++step) expected += *a.at(at / n, step) * *b.at(step, at % n);
    ASSERT_EQ(sums[at / n * width + at % n], expected) << m << " by " << n << " by " << k;
  }
}

void check_sizes(PairTile tile) {
  for (const int64_t k : {1, 2, 64, 513, 1030}) {
    for (const bool transposed : {false, true}) {
      check(tile, 6, 64, k, transposed);
      check(tile, 13, 131, k, transposed);
    }
  }
}

TEST(Pairs, MultiplyWithAModelOfTheInstruction) { check_sizes(modelled_tile); }

TEST(Pairs, MultiplyWithTheInstruction) {
  if (pair_instruction() == nullptr) GTEST_SKIP() << "this processor has no AVX-512 BF16";
  check_sizes(pair_instruction());
}

}  // namespace
}  // namespace sampan::cpu
