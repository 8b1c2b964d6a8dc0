#include "backends/cpu/random/philox.h"

#include <Random123/philox.h>
#include <gtest/gtest.h>

#include <vector>

namespace sampan::cpu {
namespace {

uint32_t low(uint64_t bits) { return static_cast<uint32_t>(bits); }
uint32_t high(uint64_t bits) { return static_cast<uint32_t>(bits >> 32U); }

TEST(Philox, MatchesRandom123) {
  constexpr int64_t kBlocks = 48;
  const Generator::Key keys[] = {{0, 0}, {~0ULL, ~0ULL}, {0x299f31d0a4093822, 0x0370734413198a2e}};
  // The last two starts make the block number carry into its high word, and wrap.
  for (const uint64_t first : {0ULL, 12345ULL, 0xfffffff5ULL, ~0ULL - 6}) {
    for (const Generator::Key key : keys) {
      std::vector<uint32_t> words(4 * kBlocks);
      philox_blocks(key, first, kBlocks, words.data());
      for (uint64_t i = 0; i < kBlocks; ++i) {
        const auto wanted = r123::Philox4x32()(
            {{low(first + i), high(first + i), low(key.stream), high(key.stream)}},
            {{low(key.seed), high(key.seed)}});
        for (size_t j = 0; j < 4; ++j) ASSERT_EQ(words[4 * i + j], wanted[j]) << first << '+' << i;
      }
    }
  }
}

}  // namespace
}  // namespace sampan::cpu
