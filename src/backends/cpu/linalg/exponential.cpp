// The matrix exponential: a Taylor polynomial of A / 2^s, squared s times.
#include <algorithm>
#include <array>

#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/matrix.h"
#include "runtime/allocator.h"
#include "schema/linalg.h"

namespace sampan::cpu {
namespace {

// The polynomial is evaluated as one in A^4 whose coefficients are cubics in A.
constexpr int kPowers = 4;

template <class T>
class Exponential {
  using Real = RealOf<T>;
  // Up to this size of A, the terms left out are below the precision.
  static constexpr int kDegree = sizeof(Real) == 4 ? 12 : 20;
  static constexpr double kLargest = 1.4;

 public:
  explicit Exponential(int64_t n) : n_(n), buffer_((kPowers + 2) * n * n) {
    for (int k = 1; k <= kDegree; ++k) coefficients_[k] = coefficients_[k - 1] / k;
  }

  void run(const Matrix<T>& a, const Matrix<T>& result) const {
    copy_matrix(power(1), a);
    if (!all_finite(power(1).data, n_ * n_)) {
      return fill_matrix(result, not_a_number<T>(), not_a_number<T>());
    }
    // Powers may overflow at first, though the result does not.
    constexpr int kStep = std::numeric_limits<Real>::max_exponent / 8;
    int squarings = 0;
    double size = raise();
    while (!std::isfinite(size)) {
      shrink(1, kStep);
      squarings += kStep;
      size = raise();
    }
    const int more = size > kLargest ? std::ilogb(size / kLargest) + 1 : 0;
    for (int p = 1; p <= kPowers && more > 0; ++p) {
      for (int times = 0; times < p; ++times) shrink(p, more);
    }

    const int degree = degree_for(std::ldexp(size, -more));
    Matrix<T> sum = power(kPowers + 1);
    Matrix<T> next = power(kPowers + 2);
    combine(sum, degree - kPowers, kPowers);
    for (int first = degree - 2 * kPowers; first >= 0; first -= kPowers, std::swap(sum, next)) {
      combine(next, first, kPowers - 1);
      multiply(next, Into::kAdd, sum, power(kPowers));
    }
    for (int i = 0; i < squarings + more; ++i, std::swap(sum, next)) {
      multiply(next, Into::kAssign, sum, sum);
    }
    copy_matrix(result, sum);
  }

 private:
  Matrix<T> power(int p) const { return Matrix<T>::by_rows(&buffer_[(p - 1) * n_ * n_], n_, n_); }

  /// Computes the powers, and returns a bound on the p-th root of the norm of every high power p.
  /// It can be far below the norm of A, and each needless squaring costs accuracy (Al-Mohy and
  /// Higham, 2009).
  double raise() const {
    for (int p = 2; p <= kPowers; ++p) multiply(power(p), Into::kAssign, power(p - 1), power(1));
    if (!all_finite(power(2).data, (kPowers - 1) * n_ * n_)) return INFINITY;
    return std::max(std::cbrt(norm(power(3))), std::sqrt(std::sqrt(norm(power(4)))));
  }

  int degree_for(double size) const {
    int degree = 2 * kPowers;
    const double step = size * size * size * size;
    for (double last = step * step; degree < kDegree; degree += kPowers, last *= step) {
      if (last * coefficients_[degree] < std::numeric_limits<Real>::epsilon()) break;
    }
    return degree;
  }

  static double norm(const Matrix<T>& m) {
    double largest = 0;
    for (int64_t i = 0; i < m.rows; ++i) {
      double sum = 0;
      for (int64_t j = 0; j < m.columns; ++j)
        sum += std::abs(std::real(m(i, j))) + std::abs(std::imag(m(i, j)));
      largest = std::max(largest, sum);
    }
    return largest;
  }

  void shrink(int p, int halvings) const {
    const Real scale = std::ldexp(Real(1), -halvings);
    T* elements = power(p).data;
    for (int64_t i = 0; i < n_ * n_; ++i) elements[i] *= scale;
  }

  /// to = the sum of coefficient[first + p] A^p, for p from 0 to `highest`.
  void combine(const Matrix<T>& to, int first, int highest) const {
    for (int64_t i = 0; i < n_ * n_; ++i) {
      T sum = 0;
      for (int p = highest; p > 0; --p) {
        sum += buffer_[(p - 1) * n_ * n_ + i] * static_cast<Real>(coefficients_[first + p]);
      }
      to.data[i] = sum;
    }
    for (int64_t i = 0; i < n_; ++i) to(i, i) += static_cast<Real>(coefficients_[first]);
  }

  int64_t n_;
  Scratch<T> buffer_;
  std::array<double, kDegree + 1> coefficients_ = {1};
};

void run(const op::RawMatrixExp& args, Outputs out) {
  visit_field(out[0].dtype(), [&]<class T>(T) {
    const Stack<T> matrices(args.matrix);
    const auto results = Stack<T>::output(out[0]);
    const int64_t n = results.rows;
    for_batch(results.count, 8 * (n * n * n + 64), [&](int64_t begin, int64_t end) {
      const Exponential<T> exponential(n);
      for (int64_t i = begin; i < end; ++i) exponential.run(matrices[i], results[i]);
    });
  });
}

SAMPAN_CPU_KERNEL(RawMatrixExp, run);

}  // namespace
}  // namespace sampan::cpu
