#include "backends/cpu/conv/indirect.h"

#include <algorithm>

#include "core/int_math.h"

#define SAMPAN_SIMD_FILE "backends/cpu/conv/indirect.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// A block of b this large stays in L1 while the rows pass over it.
constexpr int64_t kBlockBytes = 20 << 10;

// Whole tiles, whose rows and targets are given apart from the rest of the product.
template <class T, int kRows, int kVectors, bool kLanewise>
HWY_NOINLINE void multiply_rows(const IndirectProduct<T>& p, const int64_t* rows,
                                const int64_t* targets, int64_t tiles, int64_t ahead) {
  const Tag<T> d;
  const int64_t width = kLanewise ? kLanes<T> : kVectors == kTileVectors ? kPanelWidth<T> : p.width;
  const int64_t* const steps_end = p.steps + p.k;
  const char* upcoming = reinterpret_cast<const char*>(p.b + p.k * width);
  for (; tiles > 0; --tiles, rows += kRows, targets += kRows) {
    const T* a[kRows];
    Vec<T> sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      a[i] = p.a + rows[i];
      // Keeps each row in a register, where the compiler would add p.a again at every step.
      asm("" : "+r"(a[i]));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
    }

    const T* b = p.b;
    const auto add_step = [&](int64_t offset) HWY_ATTR __attribute__((always_inline)) {
      Vec<T> factors[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) factors[j] = hn::LoadU(d, b + j * kLanes<T>);
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) {
        if constexpr (kLanewise) {
          sums[i][0] = hn::MulAdd(hn::LoadU(d, a[i] + offset), factors[0], sums[i][0]);
        } else {
          const Vec<T> value = hn::Set(d, a[i][offset]);
#pragma GCC unroll 4
          for (int j = 0; j < kVectors; ++j) add_product<T>(value, factors[j], sums[i][j]);
        }
      }
      b += width;
    };
    const int64_t* step = p.steps;
    if constexpr (kVectors > 1) {
      for (; step + 1 < steps_end; step += 2, upcoming += ahead) {
        __builtin_prefetch(upcoming, 0, 2);
        add_step(step[0]);
        add_step(step[1]);
      }
    }
    for (; step < steps_end; ++step) add_step(*step);

    // Every row is read before any is written, so a repeated row does no harm.
    T* const c = p.c;
    const auto add_rows = [&](const auto& from) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        Vec<T>& sum = sums[i / kVectors][i % kVectors];
        sum = hn::Add(sum, hn::LoadU(d, from(i / kVectors) + i % kVectors * kLanes<T>));
      }
    };
    if (p.start == nullptr) {
      add_rows([&](int i) { return c + targets[i]; });
    } else {
      add_rows([&](int) { return p.start; });
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      T* to = c + targets[i];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], d, to + j * kLanes<T>);
    }
  }
}

// Tall tiles first, then as many short ones as leave the fewest rows idle. These repeat the last.
template <class T, int kTall, int kShort, int kVectors, bool kLanewise>
void multiply_tiles(const IndirectProduct<T>& p) {
  const int64_t tiles = ceil_div(p.m, kTall);
  const int64_t shorts = std::min(tiles, ceil_div(tiles * kTall - p.m, kTall - kShort));
  const int64_t pair_bytes = 2 * p.width * static_cast<int64_t>(sizeof(T));
  const int64_t ahead =
      p.prefetch ? std::min<int64_t>(64, ceil_div(pair_bytes, std::max<int64_t>(tiles - shorts, 1)))
                 : 0;
  const auto tall = multiply_rows<T, kTall, kVectors, kLanewise>;
  const auto low = multiply_rows<T, kShort, kVectors, kLanewise>;
  int64_t row = (tiles - shorts) * kTall;
  if (row > 0) tall(p, p.rows, p.targets, tiles - shorts, ahead);
  for (int64_t left = shorts; left > 0; --left) {
    const bool is_short = p.m - row <= left * kShort;
    int64_t rows[kTall];
    int64_t targets[kTall];
    for (int i = 0; i < kTall; ++i) {
      rows[i] = p.rows[std::min(row + i, p.m - 1)];
      targets[i] = p.targets[std::min(row + i, p.m - 1)];
    }
    (is_short ? low : tall)(p, rows, targets, 1, 0);
    row += is_short ? kShort : kTall;
  }
}

template <class T, int kVectors = kTileVectors>
void multiply_block(const IndirectProduct<T>& p) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kLanes<T>) return multiply_block<T, kVectors - 1>(p);
    multiply_tiles<T, kTileRows, kTileRows - 2, kVectors, false>(p);
  } else if (p.lanewise) {
    multiply_tiles<T, 9, 8, 1, true>(p);
  } else {
    multiply_tiles<T, 9, 8, 1, false>(p);
  }
}

template <class T>
void multiply_indirect(const IndirectProduct<T>& p) {
  constexpr int64_t kMaxSteps = kBlockBytes / sizeof(T) / kPanelWidth<T>;
  if (p.k <= kMaxSteps) return multiply_block(p);
  const int64_t steps = ceil_div(p.k, ceil_div(p.k, kMaxSteps));
  IndirectProduct<T> block = p;
  for (int64_t done = 0; done < p.k; done += steps, block.start = nullptr) {
    block.steps = p.steps + done;
    block.k = std::min(steps, p.k - done);
    block.b = p.b + done * p.width;
    multiply_block(block);
  }
}

template <class T>
VectorShape vector_shape() {
  return {kLanes<T>, kPanelWidth<T>};
}

template <class T>
void add_vectors(T* to, const T* from, int64_t count) {
  const Tag<T> d;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    hn::StoreU(hn::Add(hn::LoadU(d, to + i), hn::LoadU(d, from + i)), d, to + i);
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class T>
void multiply_indirect(const IndirectProduct<T>& product) {
  SAMPAN_DISPATCH(multiply_indirect<T>)(product);
}

template <class T>
VectorShape vector_shape() {
  return SAMPAN_DISPATCH(vector_shape<T>)();
}

template <class T>
void add_vectors(T* to, const T* from, int64_t count) {
  SAMPAN_DISPATCH(add_vectors<T>)(to, from, count);
}

template void multiply_indirect(const IndirectProduct<float>&);
template void multiply_indirect(const IndirectProduct<double>&);
template VectorShape vector_shape<float>();
template VectorShape vector_shape<double>();
template void add_vectors(float*, const float*, int64_t);
template void add_vectors(double*, const double*, int64_t);

}  // namespace sampan::cpu
#endif
