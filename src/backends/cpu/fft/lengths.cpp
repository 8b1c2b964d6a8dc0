#include "backends/cpu/fft/lengths.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace sampan::cpu {
namespace {

/// Whole quarter turns are taken out first: they are exact, and a small angle rounds less.
Z root(int64_t k, int64_t n) {
  const int64_t quarters = (4 * k + n / 2) / n;
  const double share = static_cast<double>(quarters * n - 4 * k) / static_cast<double>(n);
  Z value = std::polar(1.0, share * (std::numbers::pi / 2));
  for (int64_t i = 0; i < quarters; ++i) value = {value.imag(), -value.real()};
  return value;
}

}  // namespace

std::vector<int64_t> factors_above_five(int64_t n) {
  std::vector<int64_t> factors;
  for (int64_t p = 2; n > 1; p = p * p > n ? n : p + 1) {
    for (; n % p == 0; n /= p) {
      if (p > 5) factors.push_back(p);
    }
  }
  return factors;
}

int64_t middle_divisor(int64_t n) {
  int64_t best = 1;
  for (int64_t d = 2; d * d <= n; ++d) {
    if (n % d == 0) best = d;
  }
  return best;
}

int64_t working_length(int64_t n) {
  const std::vector<int64_t> factors = factors_above_five(n);
  if (factors.empty() || factors.back() <= kLargestFactor) return n;
  int64_t best = 4 * n;
  for (int64_t length : {1, 3, 5, 9, 15, 25}) {
    while (length < 2 * n - 1) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

Roots::Roots(int64_t n) : shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(n)) / 2)) {
  const int64_t step = int64_t{1} << shift_;
  for (int64_t k = 0; k < step; ++k) fine_.push_back(root(k, n));
  for (int64_t k = 0; k < n; k += step) coarse_.push_back(root(k, n));
}

}  // namespace sampan::cpu
