// Keys, and random numbers that are integers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/kernel.h"
#include "backends/cpu/random/philox.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "schema/random.h"

namespace sampan::cpu {
namespace {

uint64_t join(const uint32_t* words) { return words[0] | (uint64_t{words[1]} << 32U); }

void run_key(const op::RawRandomKey& a, Outputs out) {
  const Generator::Key key = a.generator.next_key();
  auto* halves = out[0].mutable_data<int64_t>();
  halves[0] = static_cast<int64_t>(key.seed);
  halves[1] = static_cast<int64_t>(key.stream);
}

// Scales a 128-bit fraction by the range. No result is favoured by more than one part in 2^64,
// and unlike rejection it gives each element a fixed share of the stream.
void run_integers(const op::RawIntegers& a, Outputs out) {
  using Wide = __uint128_t;
  const auto first = static_cast<uint64_t>(a.first);
  const Wide range = Wide{static_cast<uint64_t>(a.last) - first} + 1;
  auto* values = out[0].mutable_data<int64_t>();
  for_each_chunk(a.key, out[0].count(), 4, [&](int64_t begin, int64_t size, const uint32_t* words) {
    for (int64_t i = 0; i < size; ++i, words += 4) {
      const Wide scaled = join(words + 2) * range + ((join(words) * range) >> 64U);
      values[begin + i] = static_cast<int64_t>(first + static_cast<uint64_t>(scaled >> 64U));
    }
  });
}

/// The largest weight, after checking that `needed` different categories can be drawn.
double check_weights(const double* weights, int64_t n, int64_t needed) {
  int64_t positive = 0;
  double largest = 0;
  for (int64_t i = 0; i < n; ++i) {
    SAMPAN_CHECK(weights[i] >= 0 && std::isfinite(weights[i]), RuntimeError,
                 "weights must be finite and not negative, but one is {}", weights[i]);
    positive += weights[i] > 0 ? 1 : 0;
    largest = std::max(largest, weights[i]);
  }
  SAMPAN_CHECK(positive >= needed, RuntimeError,
               "a row needs at least {} positive weights, but has {}", needed, positive);
  return largest;
}

void draw_with_replacement(const double* weights, int64_t n, const double* fractions, int64_t count,
                           int64_t* drawn) {
  const double largest = check_weights(weights, n, 1);
  const Scratch<double> ends(n);
  double total = 0;
  for (int64_t i = 0; i < n; ++i) ends[i] = total += weights[i] / largest;
  for (int64_t i = 0; i < count; ++i) {
    // The point is above 0 and at most the total, so it never falls to an empty interval.
    drawn[i] = std::lower_bound(ends.data(), ends.data() + n, fractions[i] * total) - ends.data();
  }
}

// Each category waits an exponential time whose rate is its weight, and the earliest are drawn.
void draw_without_replacement(const double* weights, int64_t n, double* fractions, int64_t count,
                              int64_t* drawn) {
  check_weights(weights, n, count);
  double* const log_times = fractions;
  for (int64_t i = 0; i < n; ++i) {
    log_times[i] = std::log(-std::log(fractions[i])) - std::log(weights[i]);
  }
  const Scratch<int64_t> order(n);
  std::iota(order.data(), order.data() + n, 0);
  std::partial_sort(order.data(), order.data() + count, order.data() + n,
                    [&](int64_t i, int64_t j) { return log_times[i] < log_times[j]; });
  std::copy_n(order.data(), count, drawn);
}

void run_categories(const op::RawCategories& a, Outputs out) {
  const int64_t n = a.weights.extent(-1);
  const int64_t rows = a.weights.count() / n;
  const int64_t count = a.count.value();
  const bool replacement = a.replacement || count == 1;
  const int64_t each = replacement ? count : n;
  const Scratch<double> fractions(rows * each);  // strictly between 0 and 1
  for_each_chunk(a.key, rows * each, 2, [&](int64_t begin, int64_t size, const uint32_t* words) {
    for (int64_t i = 0; i < size; ++i) {
      fractions[begin + i] = static_cast<double>((join(words + 2 * i) >> 11U) | 1U) * 0x1p-53;
    }
  });
  const auto* weights = a.weights.data<double>();
  auto* drawn = out[0].mutable_data<int64_t>();
  parallel_for(rows, ceil_div(8192, n + count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      double* const own = fractions.data() + row * each;
      if (replacement) {
        draw_with_replacement(weights + row * n, n, own, count, drawn + row * count);
      } else {
        draw_without_replacement(weights + row * n, n, own, count, drawn + row * count);
      }
    }
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawRandomKey, run_key);
SAMPAN_CPU_KERNEL(RawIntegers, run_integers);
SAMPAN_CPU_KERNEL(RawCategories, run_categories);

}  // namespace sampan::cpu
