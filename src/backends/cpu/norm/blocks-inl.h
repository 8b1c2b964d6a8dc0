// Sums down the columns of a matrix, in blocks of rows that the sizes alone decide, so that the
// result is the same on any number of threads.

#if defined(SAMPAN_NORM_BLOCKS) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_NORM_BLOCKS
#undef SAMPAN_NORM_BLOCKS
#else
#define SAMPAN_NORM_BLOCKS
#endif

#include <utility>

#include "backends/cpu/sweep-inl.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "sampan/tensor.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// The number of elements that is worth a task.
inline constexpr int64_t kNormGrain = 16384;

/// Has `body(begin, end, sums)` add those rows, each of `columns` elements, into `count` zeroed
/// sums. Then adds up the blocks' sums in pairs, into `totals`.
template <class T>
void sum_row_blocks(int64_t rows, int64_t columns, int64_t count, T* totals,
                    FunctionRef<void(int64_t, int64_t, T*)> body) {
  // Enough rows to pay for a block's own sums, and few enough to add one after another.
  const int64_t height = std::clamp<int64_t>(ceil_div(4 * kNormGrain, columns), 32, 256);
  const int64_t blocks = std::max<int64_t>(ceil_div(rows, height), 1);
  const int64_t stride = round_up(count, 64 / sizeof(T));
  const Scratch<T> sums(blocks * stride);
  const int64_t grain = ceil_div(kNormGrain, height * columns);
  parallel_for(blocks, grain, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      std::fill_n(sums.data() + block * stride, count, T{0});
      body(block * height, std::min(rows, (block + 1) * height), sums.data() + block * stride);
    }
  });
  parallel_for(count, ceil_div(4 * kNormGrain, blocks), [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t gap = 1; gap < blocks; gap *= 2) {
      for (int64_t block = 0; block + gap < blocks; block += 2 * gap) {
        T* const to = sums.data() + block * stride + begin;
        const T* const from = to + gap * stride;
        sweep<T>(end - begin,
                 [=](auto at) SAMPAN_BODY { at.store(hn::Add(at.load(to), at.load(from)), to); });
      }
    }
    std::copy(sums.data() + begin, sums.data() + end, totals + begin);
  });
}

/// Has `body(begin, end, sums)` add those rows into sums[i], which is null where totals[i] is
/// undefined. There are at most four totals, contiguous and of type T.
template <class T>
void sum_rows_into(Span<Tensor> totals, int64_t rows, int64_t columns,
                   FunctionRef<void(int64_t, int64_t, T* const*)> body) {
  const auto run = [&](int64_t begin, int64_t end, T* next) {
    std::array<T*, 4> sums{};
    for (size_t i = 0; i < totals.size(); ++i) {
      if (totals[i].defined()) sums.at(i) = std::exchange(next, next + totals[i].count());
    }
    body(begin, end, sums.data());
  };
  int64_t count = 0;
  for (const Tensor& total : totals) count += total.defined() ? total.count() : 0;
  if (count == 0) {
    return parallel_for(rows, ceil_div(kNormGrain, columns),
                        [&](int64_t begin, int64_t end) { run(begin, end, nullptr); });
  }
  const Scratch<T> joined(count);
  sum_row_blocks<T>(rows, columns, count, joined.data(), run);
  const T* next = joined.data();
  for (const Tensor& total : totals) {
    if (!total.defined()) continue;
    std::copy_n(next, total.count(), total.mutable_data<T>());
    next += total.count();
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_NORM_BLOCKS
