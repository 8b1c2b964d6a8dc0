// The arithmetic of transform lengths, and their roots of unity.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace sampan::cpu {

using Z = std::complex<double>;

/// Without std::complex's slow attempt to recover infinities from NaN.
inline Z product_of(Z a, Z b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// A pass for the factor p costs about p steps an element. Beyond this, a convolution is cheaper.
inline constexpr int64_t kLargestFactor = 47;

/// The prime factors other than 2, 3 and 5, in rising order and with repeats.
std::vector<int64_t> factors_above_five(int64_t n);
/// The largest divisor that is at most the square root.
int64_t middle_divisor(int64_t n);
/// n itself if its prime factors are small, else a length with small ones of at least 2 n - 1.
int64_t working_length(int64_t n);

/// exp(-2 pi i k / n) for k below n, as the product of entries from two tables of about sqrt(n).
class Roots {
 public:
  explicit Roots(int64_t n);
  Z operator[](int64_t k) const {
    return product_of(coarse_[k >> shift_], fine_[k & ((int64_t{1} << shift_) - 1)]);
  }

 private:
  int shift_;
  std::vector<Z> coarse_;
  std::vector<Z> fine_;
};

}  // namespace sampan::cpu
