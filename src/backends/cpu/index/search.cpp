// Kernels that compare their way along lines: binary search, running extremes, reducing scatters.
#include <algorithm>
#include <type_traits>

#include "backends/cpu/elements.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/reduce/lines.h"
#include "core/check.h"
#include "schema/selection.h"
#include "schema/statistics.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kGrain = 4096;

/// Calls `f` with a zero of the type, out of three, that holds `dtype`.
template <class F>
void in_wide_type(DType dtype, F f) {
  if (!is_floating(dtype)) return f(int64_t{});
  return dtype == DType::Float64 ? f(double{}) : f(float{});
}

template <class T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// The order of a sort, in which NaN is last.
template <class T>
bool precedes(T a, T b) {
  return (a < b) | (is_nan(b) & !is_nan(a));
}

template <class T>
bool beats(T challenger, T best, bool largest) {
  return is_nan(challenger) || (largest ? challenger >= best : challenger <= best);
}

/// The length of the prefix for which `holds` is true, found with no unpredictable branch.
template <class T, class Predicate>
int64_t prefix_length(const T* line, int64_t length, Predicate holds) {
  if (length == 0) return 0;
  int64_t start = 0;
  for (; length > 1; length -= length / 2) {
    start += static_cast<int64_t>(holds(line[start + length / 2])) * (length / 2);
  }
  return start + static_cast<int64_t>(holds(line[start]));
}

void run_search(const op::RawSearch& a, Outputs out) {
  const int64_t length = a.sorted.extent(-1);
  const int64_t width = a.values.extent(-1);
  auto* places = out[0].mutable_data<int64_t>();
  in_wide_type(a.values.dtype(), [&]<class T>(T) {
    const Elements<T> sorted(a.sorted);
    const Elements<T> values(a.values);
    parallel_for(out[0].count(), kGrain / 8, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* line = sorted.data() + i / width * length;
        const T value = values.data()[i];
        places[i] = a.right ? prefix_length(line, length, [&](T x) { return !precedes(value, x); })
                            : prefix_length(line, length, [&](T x) { return precedes(x, value); });
      }
    });
  });
}

void run_running_extreme(const op::RawRunningExtreme& a, Outputs out) {
  const Lines lines(a.input, a.dim);
  auto* places = out[0].mutable_data<int64_t>();
  in_wide_type(a.input.dtype(), [&]<class T>(T) {
    const Elements<T> input(a.input);
    lines.for_each(1, kGrain, [&](int64_t o, int64_t i, int64_t /*width*/) {
      const int64_t start = o * lines.length * lines.inner + i;
      const T* line = input.data() + start;
      for (int64_t k = 0, best = 0; k < lines.length; ++k) {
        if (beats(line[k * lines.inner], line[best * lines.inner], a.largest)) best = k;
        places[start + k * lines.inner] = best;
      }
    });
  });
}

void run_combine(const op::RawCombine& a, Outputs out) {
  const int64_t length = a.input.extent(-1);
  const int64_t width = a.src.extent(-1);
  const Elements<int64_t> index(a.index);
  const bool multiplies = a.reduce == "prod";
  const bool largest = a.reduce == "amax";
  in_wide_type(a.input.dtype(), [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const Elements<T> src(a.src);
    const int64_t count = a.input.count();
    const StagedOutput staged(out[0], kDTypeOf<T>);
    T* totals = staged.data<T>();
    std::copy_n(Elements<T>(a.input).data(), count, totals);
    for (int64_t line = 0, i = 0; line < count; line += length) {
      for (const int64_t end = i + width; i < end; ++i) {
        const int64_t place = index.data()[i];
        SAMPAN_CHECK(place >= 0 && place < length, IndexError,
                     "index {} is out of bounds for size {}", place, length);
        T& total = totals[line + place];
        const T value = src.data()[i];
        if (multiplies) {
          total = static_cast<T>(static_cast<Wrapping>(total) * static_cast<Wrapping>(value));
        } else if (beats(value, total, largest)) {
          total = value;
        }
      }
    }
    staged.commit();
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawSearch, run_search);
SAMPAN_CPU_KERNEL(RawRunningExtreme, run_running_extreme);
SAMPAN_CPU_KERNEL(RawCombine, run_combine);

}  // namespace sampan::cpu
