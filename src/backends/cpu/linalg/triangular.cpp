// Triangular solves, Cholesky and the inverse from its factor. Each halves its matrix until the
// rest is small, so nearly all the arithmetic is in products. No cut depends on the thread count.
#include "backends/cpu/linalg/triangular.h"

#include <algorithm>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "schema/linalg.h"

namespace sampan::cpu {
namespace {

// Substitution runs on register tiles, as fast as a product while its panels stay in the cache.
template <class T>
constexpr int64_t kLargestSolve = kIsComplex<T> ? 48 : 192;
constexpr int64_t kLargestFactor = 24;
// The columns that one task takes.
constexpr int64_t kPanel = 96;

int64_t half_of(int64_t n) { return round_up(n / 2, n > 96 ? 48 : 6); }

void for_panels(int64_t columns, int64_t width, FunctionRef<void(int64_t, int64_t)> body) {
  parallel_tasks(ceil_div(columns, width), [&](int64_t panel) {
    body(panel * width, std::min(width, columns - panel * width));
  });
}

template <class T>
void factor(const Matrix<T>& a) {
  if (a.rows <= kLargestFactor) return factor_unblocked(a);
  const int64_t half = half_of(a.rows);
  const Matrix<T> corner = a.block(0, 0, half, half);
  const Matrix<T> below = a.block(half, 0, a.rows - half, half);
  const Matrix<T> rest = a.from(half, half);
  factor(corner);
  solve_triangular(corner.conjugate(), below.transposed(), {});
  for_panels(rest.columns, rest.columns > 4 * kPanel ? kPanel : kPanel / 2,
             [&](int64_t first, int64_t width) {
               multiply(rest.from(first, first).column_range(0, width), Into::kSubtract,
                        below.from(first, 0),
                        below.row_range(first, width).transposed().conjugate());
             });
  factor(rest);
}

template <class T>
int32_t first_failed_pivot(const Matrix<T>& l) {
  for (int64_t i = 0; i < l.rows; ++i) {
    const RealOf<T> pivot = std::real(l(i, i));
    if (!(pivot > 0) || std::isinf(pivot)) return static_cast<int32_t>(i + 1);
  }
  return 0;
}

template <class T>
void factor_all(const Stack<T>& a, const Stack<T>& factors) {
  const int64_t n = a.rows;
  if constexpr (!kIsComplex<T>) {
    if (suits_lanes(a.count, n, n)) return factor_in_lanes(a, factors);
  }
  for_batch(a.count, n * n * n / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      copy_matrix(factors[i], a[i]);
      factor(factors[i]);
      clear_above_diagonal(factors[i]);
    }
  });
}

void run_cholesky(const op::RawCholesky& args, Outputs out) {
  auto* info = out[1].mutable_data<int32_t>();
  visit_field(args.matrix.dtype(), [&]<class T>(T) {
    const auto factors = Stack<T>::output(out[0]);
    factor_all(Stack<T>(args.matrix), factors);
    for (int64_t i = 0; i < factors.count; ++i) {
      info[i] = first_failed_pivot(factors[i]);
      if (!args.check || info[i] == 0) continue;
      refuse_matrix(args.matrix, i, failed_pivot(info[i]));
    }
  });
}

void require_regular(const Tensor& triangles) {
  visit_field(triangles.dtype(), [&]<class T>(T) {
    const Stack<T> stack(triangles);
    for (int64_t i = 0; i < stack.count; ++i) {
      if (const int32_t zero = first_zero_pivot(stack[i])) {
        refuse_matrix(triangles, i, zero_on_diagonal(zero));
      }
      // Dividing by it would hide an infinity behind a finite result.
      const Matrix<T> triangle = stack[i];
      for (int64_t k = 0; k < triangle.rows; ++k) {
        const T element = triangle(k, k);
        if (std::isinf(std::real(element)) || std::isinf(std::imag(element))) {
          refuse_matrix(triangles, i, text("diagonal element {} is infinite", k + 1));
        }
      }
    }
  });
}

void run_solve(const op::RawSolveTriangular& args, Outputs out) {
  if (args.check && !args.unit) require_regular(args.matrix);
  copy(out[0], args.right);
  solve_triangular(args.matrix, false, out[0], {args.upper, args.unit});
}

/// y = V V^T, where V is the transposed inverse of l. Both steps skip the zeros of the triangle.
template <class T>
void invert_factored(const Matrix<T>& l, const Matrix<T>& y) {
  const int64_t n = l.rows;
  const int64_t panel = n > 8 * kPanel ? kPanel : kPanel / 2;
  // An odd number of cache lines in a row keeps a column out of a single cache set.
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t stride = (ceil_div(n, kLine) | 1) * kLine;
  const Scratch<T> buffer(n * stride);
  const Matrix<T> v{buffer.data(), n, n, stride, 1};
  for_panels(n, panel, [&](int64_t first, int64_t width) {
    const Scratch<T> columns((n - first) * width);
    const auto x = Matrix<T>::by_rows(columns.data(), n - first, width);
    fill_matrix<T>(x, 1, 0);
    solve_triangular(l.from(first, first), x, {});
    copy_matrix(v.block(first, first, width, n - first), x.transposed());
  });
  for_panels(n, panel, [&](int64_t first, int64_t width) {
    const Matrix<T> right = v.from(0, first);
    multiply(y.block(0, first, first + width, width), Into::kAssign,
             right.row_range(0, first + width), right.row_range(first, width).transposed());
    copy_matrix(y.block(first, 0, width, first), y.block(0, first, first, width).transposed());
    for (int64_t i = first; i < first + width; ++i) {
      for (int64_t j = first; j < i; ++j) y(i, j) = y(j, i);
    }
  });
}

template <class T>
void invert_all(const op::CholeskyInverse& args, const Tensor& out) {
  const Stack<T> factors(args.input, batch_of(out), args.upper);
  const auto inverses = Stack<T>::output(out);
  const int64_t n = factors.rows;
  if (suits_lanes(factors.count, n, n) && invert_factored_in_lanes(factors, inverses)) return;
  require_regular(args.input);
  for_batch(factors.count, n * n * n / 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) invert_factored(factors[i], inverses[i]);
  });
}

void run_inverse(const op::CholeskyInverse& args, Outputs out) {
  (out[0].dtype() == DType::Float64 ? invert_all<double> : invert_all<float>)(args, out[0]);
}

SAMPAN_CPU_KERNEL(RawCholesky, run_cholesky);
SAMPAN_CPU_KERNEL(RawSolveTriangular, run_solve);
SAMPAN_CPU_KERNEL(CholeskyInverse, run_inverse);

}  // namespace

template <class T>
void solve_triangular(const Matrix<T>& a, const Matrix<T>& x, Triangle triangle) {
  const int64_t n = a.rows;
  if (n <= kLargestSolve<T>) {
    if (x.columns <= kPanel) return solve_unblocked(a, x, triangle);
    return for_panels(x.columns, kPanel, [&](int64_t first, int64_t width) {
      solve_unblocked(a, x.column_range(first, width), triangle);
    });
  }
  // The rows that are solved first, and the others.
  const int64_t early = half_of(n);
  const int64_t late = n - early;
  const int64_t early_at = triangle.upper ? late : 0;
  const int64_t late_at = triangle.upper ? 0 : early;
  solve_triangular(a.block(early_at, early_at, early, early), x.row_range(early_at, early),
                   triangle);
  multiply(x.row_range(late_at, late), Into::kSubtract, a.block(late_at, early_at, late, early),
           x.row_range(early_at, early));
  solve_triangular(a.block(late_at, late_at, late, late), x.row_range(late_at, late), triangle);
}

void solve_triangular(const Tensor& a, bool transposed, const Tensor& x, Triangle triangle) {
  visit_field(x.dtype(), [&]<class T>(T) {
    const Stack<T> left(a, batch_of(x), transposed);
    const auto right = Stack<T>::output(x);
    if constexpr (!kIsComplex<T>) {
      if (suits_lanes(right.count, right.rows, right.columns)) {
        return solve_in_lanes(left, right, triangle);
      }
    }
    const int64_t cost = right.rows * right.rows * right.columns;
    for_batch(right.count, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) solve_triangular(left[i], right[i], triangle);
    });
  });
}

template void solve_triangular(const Matrix<float>&, const Matrix<float>&, Triangle);
template void solve_triangular(const Matrix<double>&, const Matrix<double>&, Triangle);
template void solve_triangular(const Matrix<std::complex<float>>&,
                               const Matrix<std::complex<float>>&, Triangle);
template void solve_triangular(const Matrix<std::complex<double>>&,
                               const Matrix<std::complex<double>>&, Triangle);

}  // namespace sampan::cpu
