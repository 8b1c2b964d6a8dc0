#include "backends/cpu/random/philox.h"

#include <algorithm>

#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/random/philox.cpp"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// A word sits in the low half of a 64-bit lane, which is the half that a widening multiplication
// reads. So the high halves may hold anything, and the rounds need no shuffles.
using Words = Vec<uint64_t>;

HWY_INLINE Words multiply(Words word, uint32_t factor) {
  const Tag<uint32_t> d;
  return hn::MulEven(hn::BitCast(d, word), hn::Set(d, factor));
}

HWY_INLINE Words join(Words low, Words high) {
  const Tag<uint32_t> d;
  const auto both = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<32>(high)), hn::BitCast(d, low));
  return hn::BitCast(Tag<uint64_t>(), both);
}

void generate(Generator::Key key, uint64_t first, int64_t count, uint32_t* words) {
  constexpr int kRounds = 10;
  constexpr int kWays = 2;  // independent chains, to cover the latency of the multiplications
  constexpr int64_t kStep = kLanes<uint64_t>;
  const Tag<uint64_t> d;
  Words keys[kRounds][2];
  for (uint64_t round = 0; round < kRounds; ++round) {
    keys[round][0] = hn::Set(d, key.seed + round * 0x9E3779B9U);
    keys[round][1] = hn::Set(d, (key.seed >> 32U) + round * 0xBB67AE85U);
  }
  Words block = hn::Add(hn::Iota(d, 0), hn::Set(d, first));
  for (int64_t done = 0; done < count; done += kWays * kStep) {
    Words x[kWays][4];
#pragma GCC unroll 2
    for (auto& way : x) {
      way[0] = block;
      way[1] = hn::ShiftRight<32>(block);
      way[2] = hn::Set(d, key.stream);
      way[3] = hn::Set(d, key.stream >> 32U);
      block = hn::Add(block, hn::Set(d, kStep));
    }
#pragma GCC unroll 10
    for (const auto& round_key : keys) {
#pragma GCC unroll 2
      for (auto& way : x) {
        const Words left = multiply(way[0], 0xD2511F53U);
        const Words right = multiply(way[2], 0xCD9E8D57U);
        way[0] = hn::Xor(hn::ShiftRight<32>(right), hn::Xor(way[1], round_key[0]));
        way[2] = hn::Xor(hn::ShiftRight<32>(left), hn::Xor(way[3], round_key[1]));
        way[1] = right;
        way[3] = left;
      }
    }
#pragma GCC unroll 2
    for (int w = 0; w < kWays; ++w) {
      auto* to = reinterpret_cast<uint64_t*>(words + 4 * (done + w * kStep));
      hn::StoreInterleaved2(join(x[w][0], x[w][1]), join(x[w][2], x[w][3]), d, to);
    }
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

void philox_blocks(Generator::Key key, uint64_t first, int64_t count, uint32_t* words) {
  SAMPAN_DISPATCH(generate)(key, first, count, words);
}

Generator::Key key_in(const Tensor& key) {
  const int64_t* halves = key.data<int64_t>();
  return {static_cast<uint64_t>(halves[0]), static_cast<uint64_t>(halves[key.step(0)])};
}

void for_each_chunk(const Tensor& key, int64_t count, int64_t words_each,
                    FunctionRef<void(int64_t, int64_t, const uint32_t*)> body) {
  const Generator::Key stream = key_in(key);
  const int64_t chunk = kChunkWords / words_each;
  parallel_for(ceil_div(count, chunk), 4, [&](int64_t first, int64_t last) {
    alignas(64) uint32_t words[kChunkWords];
    for (int64_t i = first; i < last; ++i) {
      const int64_t size = std::min(chunk, count - i * chunk);
      philox_blocks(stream, i * (kChunkWords / 4), round_up(size * words_each, 64) / 4, words);
      body(i * chunk, size, words);
    }
  });
}

}  // namespace sampan::cpu
#endif
