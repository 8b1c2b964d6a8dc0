#include "backends/cpu/linalg/matrix.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/convert.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

template <class T>
void multiply_real(const Matrix<T>& c, Into into, MatrixView<T> a, MatrixView<T> b, int64_t depth) {
  const MatrixView<T> addend = into == Into::kAssign ? MatrixView<T>() : c.view();
  gemm<T>({c.rows, c.columns, depth, a, b, c.data, c.row_stride, addend,
           into == Into::kSubtract ? T(-1) : T(1)});
}

// a b = Re(a) b + Im(a) (i b), and a real matrix times a complex one is a real product twice as
// wide.
template <class T>
void multiply_complex(const Matrix<std::complex<T>>& c, Into into, const Matrix<std::complex<T>>& a,
                      const Matrix<std::complex<T>>& b) {
  const int64_t width = 2 * b.columns;
  const Scratch<T> plain(b.rows * width);
  const Scratch<T> turned(b.rows * width);
  const T a_sign = a.conjugated ? -1 : 1;
  const T b_sign = b.conjugated ? -1 : 1;
  parallel_for(b.rows, 8192 / width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t j = 0, at = i * width; j < b.columns; ++j, at += 2) {
        plain[at] = b(i, j).real();
        plain[at + 1] = b(i, j).imag() * b_sign;
        turned[at] = -plain[at + 1] * a_sign;
        turned[at + 1] = plain[at] * a_sign;
      }
    }
  });
  const Matrix<T> result{reinterpret_cast<T*>(c.data), c.rows, width, 2 * c.row_stride, 1};
  const auto part = [&](int which) -> MatrixView<T> {
    return {reinterpret_cast<const T*>(a.data) + which, 2 * a.row_stride, 2 * a.column_stride};
  };
  multiply_real(result, into, part(0), {plain.data(), width, 1}, b.rows);
  multiply_real(result, into == Into::kAssign ? Into::kAdd : into, part(1),
                {turned.data(), width, 1}, b.rows);
}

template <class T>
bool runs_down_columns(const Matrix<T>& matrix) {
  return matrix.column_stride != 1 && matrix.columns > 1;
}

}  // namespace

template <class T>
void multiply(const Matrix<T>& c, Into into, const Matrix<T>& a, const Matrix<T>& b) {
  if (c.rows == 0 || c.columns == 0) return;
  if (runs_down_columns(c)) return multiply(c.transposed(), into, b.transposed(), a.transposed());
  if constexpr (kIsComplex<T>) {
    multiply_complex(c, into, a, b);
  } else {
    multiply_real(c, into, a.view(), b.view(), a.columns);
  }
}

template <class T>
void copy_matrix(const Matrix<T>& to, const Matrix<T>& from) {
  if (to.rows * to.columns > 256) {
    const int64_t extents[] = {to.rows, to.columns};
    const int64_t to_steps[] = {to.row_stride, to.column_stride};
    const int64_t from_steps[] = {from.row_stride, from.column_stride};
    return copy({to.data, kDTypeOf<T>, extents, to_steps},
                {from.data, kDTypeOf<T>, extents, from_steps});
  }
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) to(i, j) = from(i, j);
  }
}

template <class T>
void fill_matrix(const Matrix<T>& matrix, T diagonal, T elsewhere) {
  const Matrix<T> m = runs_down_columns(matrix) ? matrix.transposed() : matrix;
  for (int64_t i = 0; i < m.rows; ++i) {
    std::fill_n(&m(i, 0), m.columns, elsewhere);
    if (i < m.columns) m(i, i) = diagonal;
  }
}

template <class T>
void clear_above_diagonal(const Matrix<T>& m) {
  for (int64_t i = 0; i < m.rows; ++i) {
    if (m.column_stride == 1) {
      std::fill_n(&m(i, i + 1), std::max<int64_t>(m.columns - i - 1, 0), T(0));
    } else {
      for (int64_t j = i + 1; j < m.columns; ++j) m(i, j) = T(0);
    }
  }
}

template <class T>
bool all_finite(const T* data, int64_t count) {
  using Real = RealOf<T>;
  const auto* parts = reinterpret_cast<const Real*>(data);
  bool finite = true;
  for (int64_t i = 0; i < (kIsComplex<T> ? 2 * count : count); ++i) {
    finite &= std::abs(parts[i]) <= std::numeric_limits<Real>::max();
  }
  return finite;
}

void for_batch(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t kTaskCost = 1 << 14;
  constexpr int64_t kDivisibleCost = 1 << 24;
  if (cost >= kDivisibleCost && count < available_threads()) return body(0, count);
  parallel_for(count, 1 + kTaskCost / (cost + 64), body);
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be in parentheses
#define SAMPAN_INSTANTIATE(T)                                                         \
  template void multiply(const Matrix<T>&, Into, const Matrix<T>&, const Matrix<T>&); \
  template void copy_matrix(const Matrix<T>&, const Matrix<T>&);                      \
  template void fill_matrix(const Matrix<T>&, T, T);                                  \
  template void clear_above_diagonal(const Matrix<T>&);                               \
  template bool all_finite(const T*, int64_t)
// NOLINTEND(bugprone-macro-parentheses)
SAMPAN_INSTANTIATE(float);
SAMPAN_INSTANTIATE(double);
SAMPAN_INSTANTIATE(std::complex<float>);
SAMPAN_INSTANTIATE(std::complex<double>);

}  // namespace sampan::cpu
