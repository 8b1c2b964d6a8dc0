// QR by Householder reflections. In a large matrix LAPACK factors narrow panels, and our own
// products, which use the pool, do the rest.
#include <algorithm>

#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/lapack.h"
#include "runtime/allocator.h"
#include "schema/linalg.h"

namespace sampan::cpu {
namespace {

using lapack::Int;
using lapack::Routine;

constexpr int64_t kPanel = 48;
constexpr int64_t kSmallestDivided = 1 << 13;

/// Overwrites a, and fills q, which may have no columns, and the upper triangle of r.
template <class T>
class Factorizer {
 public:
  void run(const Matrix<T>& a, const Matrix<T>& q, const Matrix<T>& r) {
    if (a.rows * a.columns >= kSmallestDivided) return run_panels(a, q, r);
    const int64_t m = a.rows;
    const int64_t k = std::min(m, a.columns);
    const Scratch<T> tau(k + 1);
    for_r_.run(
        [&](T* work, Int size) { return geqrf_(m, a.columns, a.data, m, tau.data(), work, size); });
    copy_matrix(r, a.row_range(0, r.rows));
    if (q.columns == 0) return;
    std::copy_n(a.data, m * k, q.data);
    for_q_.run([&](T* work, Int size) {
      return orgqr_(m, q.columns, k, q.data, m, tau.data(), work, size);
    });
  }

 private:
  /// c = (I - v t v^H) c: a panel's reflections all at once.
  static void reflect(const Matrix<T>& v, const Matrix<T>& t, const Matrix<T>& c) {
    const int64_t size = v.columns * c.columns;
    const Scratch<T> buffer(2 * size);
    const auto along = Matrix<T>::by_columns(buffer.data(), v.columns, c.columns);
    const auto mixed = Matrix<T>::by_columns(buffer.data() + size, v.columns, c.columns);
    multiply(along, Into::kAssign, v.transposed().conjugate(), c);
    multiply(mixed, Into::kAssign, t, along);
    multiply(c, Into::kSubtract, v, mixed);
  }

  static void run_panels(const Matrix<T>& a, const Matrix<T>& q, const Matrix<T>& r) {
    const auto geqrt3 = Routine::find<T>("geqrt3");
    const int64_t k = std::min(a.rows, a.columns);
    const Scratch<T> mixers(kPanel * k);
    const auto mixer = [&](int64_t first) {
      const int64_t width = std::min(kPanel, k - first);
      return Matrix<T>::by_columns(&mixers[first * kPanel], width, width);
    };
    for (int64_t first = 0; first < k; first += kPanel) {
      const Matrix<T> t = mixer(first);
      const int64_t width = t.rows;
      const Matrix<T> v = a.from(first, first).column_range(0, width);
      const Matrix<T> rest = a.from(first, first + width);
      geqrt3(v.rows, width, v.data, a.rows, t.data, width);
      clear_above_diagonal(t.transposed());
      // The panel's top holds its part of r where the vectors have ones and zeros.
      copy_matrix(r.block(first, first, width, width), v.row_range(0, width));
      clear_above_diagonal(v.row_range(0, width));
      for (int64_t i = 0; i < width; ++i) v(i, i) = 1;
      reflect(v, t.transposed().conjugate(), rest);
      copy_matrix(r.block(first, first + width, width, rest.columns), rest.row_range(0, width));
    }
    if (q.columns == 0) return;
    fill_matrix<T>(q, 1, 0);
    for (int64_t first = (k - 1) / kPanel * kPanel; first >= 0; first -= kPanel) {
      const Matrix<T> t = mixer(first);
      reflect(a.from(first, first).column_range(0, t.rows), t, q.from(first, first));
    }
  }

  Routine geqrf_ = Routine::find<T>("geqrf");
  Routine orgqr_ = Routine::find<T>(kIsComplex<T> ? "ungqr" : "orgqr");
  lapack::Workspace<T> for_r_;
  lapack::Workspace<T> for_q_;
};

void run(const op::RawQr& args, Outputs out) {
  visit_field(args.matrix.dtype(), [&]<class T>(T) {
    const Stack<T> matrices(args.matrix);
    const auto rs = Stack<T>::output(out[1]);
    const int64_t m = matrices.rows;
    const int64_t n = matrices.columns;
    const int64_t q_columns = out[0].defined() ? rs.rows : 0;
    T* qs = out[0].defined() ? out[0].mutable_data<T>() : nullptr;
    lapack::require_countable(m, std::max(n, q_columns), 0);
    lapack::for_batch(matrices.count, m * n * rs.rows, [&](int64_t begin, int64_t end) {
      const Scratch<T> buffer(m * n);
      const auto a = Matrix<T>::by_columns(buffer.data(), m, n);
      Factorizer<T> factorizer;
      for (int64_t i = begin; i < end; ++i) {
        const auto q = Matrix<T>::by_columns(qs + i * m * q_columns, m, q_columns);
        copy_matrix(a, matrices[i]);
        if (all_finite(a.data, m * n)) {
          factorizer.run(a, q, rs[i]);
        } else {
          std::fill_n(q.data, m * q_columns, not_a_number<T>());
          std::fill_n(rs[i].data, rs.rows * n, not_a_number<T>());
        }
        clear_above_diagonal(rs[i].transposed());
      }
    });
  });
}

SAMPAN_CPU_KERNEL(RawQr, run);

}  // namespace
}  // namespace sampan::cpu
