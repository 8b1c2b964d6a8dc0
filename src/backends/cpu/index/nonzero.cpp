#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "schema/index.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kChunk = 16384;
constexpr int64_t kGroup = 64;

/// How many of n <= kGroup bytes are set.
int64_t count_set(const uint8_t* mask, int64_t n) {
  if (n < kGroup) return n - std::count(mask, mask + n, 0);
  uint8_t count = 0;
  for (int64_t i = 0; i < kGroup; ++i) count += mask[i] != 0 ? 1 : 0;
  return count;
}

/// Lists the positions of the set bytes among n <= kChunk, with no branch on any one of them.
int64_t list_set(const uint8_t* mask, int64_t n, uint16_t* found) {
  int64_t count = 0;
  for (int64_t group = 0; group < n; group += kGroup) {
    const int64_t end = std::min(n, group + kGroup);
    if (count_set(mask + group, end - group) == 0) continue;
    for (int64_t i = group; i < end; ++i) {
      found[count] = static_cast<uint16_t>(i);
      count += mask[i] != 0 ? 1 : 0;
    }
  }
  return count;
}

/// Writes the coordinates of the elements at `start + found[i]`.
void write_coordinates(IntRef extents, int64_t start, Span<uint16_t> found, int64_t* out) {
  const size_t last = extents.size() - 1;
  const int64_t width = extents[last];
  int64_t row[kMaxRank];
  int64_t row_start = -width;
  for (const uint16_t position : found) {
    const int64_t at = start + position;
    if (at >= row_start + width) {
      int64_t rest = at / width;
      row_start = rest * width;
      for (size_t d = last; d-- > 0; rest /= extents[d]) row[d] = rest % extents[d];
    }
    for (size_t d = 0; d < last; ++d) *out++ = row[d];
    *out++ = at - row_start;
  }
}

void run_nonzero(const op::RawNonzero& a, Outputs out) {
  const Tensor input = contiguous_as(a.input, DType::Bool);
  const auto* mask = static_cast<const uint8_t*>(input.data());
  const int64_t n = input.count();
  const int64_t chunks = ceil_div(n, kChunk);
  const Scratch<int64_t> starts(chunks + 1);
  starts[0] = 0;
  parallel_for(chunks, 16, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      int64_t count = 0;
      for (int64_t i = chunk * kChunk; i < std::min(n, (chunk + 1) * kChunk); i += kGroup) {
        count += count_set(mask + i, std::min(kGroup, n - i));
      }
      starts[chunk + 1] = count;
    }
  });
  std::partial_sum(starts.data(), starts.data() + starts.size(), starts.data());
  SAMPAN_CHECK(starts[chunks] == a.count, RuntimeError, "the mask has {} true elements, not {}",
               starts[chunks], a.count);

  auto* coordinates = out[0].mutable_data<int64_t>();
  parallel_tasks(chunks, [&](int64_t chunk) {
    uint16_t found[kChunk];
    const int64_t start = chunk * kChunk;
    const int64_t count = list_set(mask + start, std::min(kChunk, n - start), found);
    SAMPAN_CHECK(count == starts[chunk + 1] - starts[chunk], RuntimeError,
                 "the mask changed while it was being read");
    write_coordinates(input.extents(), start, {found, static_cast<size_t>(count)},
                      coordinates + starts[chunk] * input.dim());
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawNonzero, run_nonzero);

}  // namespace sampan::cpu
