// Every dtype is sorted as unsigned keys that have the same order as its values.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>
#include <utility>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/reduce/fold.h"
#include "backends/cpu/reduce/lines.h"
#include "runtime/allocator.h"
#include "schema/sorting.h"

namespace sampan::cpu {
namespace {

/// Up to this many results, inserting each element into those so far is the fastest.
constexpr int64_t kMostInserted = 48;

struct Item {
  uint64_t key;
  int64_t position;
};

template <class T>
uint64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr int kTop = 8 * sizeof(T) - 1;
  constexpr Bits kSign = Bits{1} << kTop;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Bits>(value) ^ kSign;
  } else {
    const Bits bits = std::bit_cast<Bits>(value + 0);  // adding zero turns -0 into 0
    const Bits key = bits ^ ((Bits{0} - (bits >> kTop)) | kSign);
    return std::isnan(value) ? ~Bits{0} : key;
  }
}

/// Puts the item among the sorted ones before `slot`, after its equals.
void insert(Item* sorted, int64_t slot, Item item) {
  for (; slot > 0 && item.key < sorted[slot - 1].key; --slot) sorted[slot] = sorted[slot - 1];
  sorted[slot] = item;
}

/// Groups the items by one byte of their keys' distance from `lowest`, keeping their order within
/// a group. Returns where each group ends.
std::array<int64_t, 256> distribute(const Item* items, Item* to, int64_t n, uint64_t lowest,
                                    int shift) {
  const auto digit = [&](const Item& item) { return ((item.key - lowest) >> shift) & 0xffU; };
  std::array<int64_t, 256> next{};
  for (int64_t i = 0; i < n; ++i) ++next[digit(items[i])];
  if (next[digit(items[0])] == n) {
    std::copy_n(items, n, to);
    std::fill(next.begin() + digit(items[0]), next.end(), n);
    return next;
  }
  int64_t total = 0;
  for (int64_t& start : next) total += std::exchange(start, total);
  for (int64_t i = 0; i < n; ++i) to[next[digit(items[i])]++] = items[i];
  return next;
}

/// A stable sort by the bytes of the keys. Returns whichever buffer has the result.
Item* radix_sort(Item* items, Item* spare, int64_t n) {
  if (n <= kMostInserted) {
    for (int64_t i = 1; i < n; ++i) insert(items, i, items[i]);
    return items;
  }
  uint64_t lowest = items[0].key;
  uint64_t highest = lowest;
  for (int64_t i = 1; i < n; ++i) {
    lowest = std::min(lowest, items[i].key);
    highest = std::max(highest, items[i].key);
  }
  const auto bits = static_cast<int>(std::bit_width(highest - lowest));
  if (bits > 32) {
    // Long keys are told apart by their first few bytes, so those go first.
    int64_t start = 0;
    for (const int64_t end : distribute(items, spare, n, lowest, bits - 8)) {
      const Item* sorted = radix_sort(spare + start, items + start, end - start);
      if (sorted != spare + start) std::copy_n(sorted, end - start, spare + start);
      start = end;
    }
    return spare;
  }
  for (int shift = 0; shift < bits; shift += 8) {
    distribute(items, spare, n, lowest, shift);
    std::swap(items, spare);
  }
  return items;
}

/// Leaves the first k of n keys in `best`, in order.
template <class Key>
void select_by_insertion(Key key, int64_t n, int64_t k, Item* best) {
  for (int64_t i = 0; i < k; ++i) insert(best, i, {key(i), i});
  for (int64_t i = k; i < n; ++i) {
    if (key(i) < best[k - 1].key) insert(best, k - 1, {key(i), i});
  }
}

/// Collects candidates in `items`, cutting them back to the best k whenever `room` is used up.
/// Returns where the first k are, in order. `items` has twice that room.
template <class Key>
const Item* select_by_sorting(Key key, int64_t n, int64_t k, Item* items, int64_t room) {
  for (int64_t i = 0; i < room; ++i) items[i] = {key(i), i};
  Item* spare = items + room;
  int64_t count = room;
  for (int64_t i = room;;) {
    if (radix_sort(items, spare, count) == spare) std::swap(items, spare);
    if (i == n) return items;
    const uint64_t bar = items[k - 1].key;
    for (count = k; i < n && count < room; ++i) {
      if (key(i) < bar) items[count++] = {key(i), i};
    }
  }
}

template <class T>
void rank(const Lines& lines, const T* input, int64_t k, bool descending, int64_t* positions) {
  const int64_t n = lines.length;
  const int64_t step = lines.inner;
  const uint64_t flip = descending ? ~uint64_t{0} : 0;
  lines.for_each(1, 4096, [&](int64_t o, int64_t i, int64_t /*width*/) {
    const auto key = [=, line = input + o * n * step + i](int64_t at) {
      return key_of(line[at * step]) ^ flip;
    };
    const auto write = [&, to = positions + o * k * step + i](const Item* items) {
      for (int64_t j = 0; j < k; ++j) to[j * step] = items[j].position;
    };
    if (k <= kMostInserted) {
      Item best[kMostInserted];
      select_by_insertion(key, n, k, best);
      write(best);
    } else {
      const int64_t room = n < 4 * k ? n : 2 * k;
      const Scratch<Item> items(2 * room);
      write(select_by_sorting(key, n, k, items.data(), room));
    }
  });
}

void run_rank(const op::RawRank& a, Outputs out) {
  if (a.input.dim() == 0) return fill(out[0], 0);
  const Tensor input = contiguous_as(a.input, wide_dtype(a.input.dtype()));
  visit_wide(input.dtype(), [&]<class T>(T) {
    rank(Lines(input, a.dim), input.data<T>(), a.k.value(), a.descending,
         out[0].mutable_data<int64_t>());
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawRank, run_rank);

}  // namespace sampan::cpu
