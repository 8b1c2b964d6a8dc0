// Gaussian elimination. LAPACK factors narrow panels, and our own products, which use the pool, do
// the rest.
#include <algorithm>
#include <numeric>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/lapack.h"
#include "backends/cpu/linalg/triangular.h"
#include "core/check.h"
#include "runtime/parallel.h"
#include "schema/linalg.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kWidestPanel = 64;
constexpr int64_t kSmallestDivided = 1 << 15;

/// Makes the exchanges of the first `steps` steps, or undoes them.
template <class T>
void exchange_rows(const Matrix<T>& x, const Matrix<int32_t>& pivots, int64_t steps, bool undo) {
  constexpr int64_t kGrain = 8192;
  const auto exchange = [=](int64_t begin, int64_t end) {
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t row = undo ? steps - 1 - step : step;
      const int64_t other = pivots(row, 0) - 1;
      for (int64_t j = begin; j < end; ++j) std::swap(x(row, j), x(other, j));
    }
  };
  if (steps * x.columns <= kGrain) return exchange(0, x.columns);
  // Where columns are contiguous, a few take all their exchanges while they are in the cache.
  const int64_t width = x.column_stride == 1 ? 256 : 4;
  parallel_for(ceil_div(x.columns, width), kGrain / (steps * width),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i)
                   exchange(i * width, std::min((i + 1) * width, x.columns));
               });
}

template <class T>
void factor(const lapack::Routine& getrf, const Matrix<T>& a, int32_t* pivots) {
  const int64_t steps = std::min(a.rows, a.columns);
  if (steps <= kWidestPanel || a.rows * a.columns < kSmallestDivided) {
    getrf(a.rows, a.columns, a.data, std::max(a.column_stride, a.rows), pivots);
    return;
  }
  const int64_t half = round_up(steps / 2, 24);
  const auto exchanges = Matrix<int32_t>::by_rows(pivots, steps, 1);
  const Matrix<T> right = a.from(0, half);
  const Matrix<T> below = a.block(half, 0, a.rows - half, half);
  factor(getrf, a.column_range(0, half), pivots);
  exchange_rows(right, exchanges, half, false);
  solve_triangular(a.block(0, 0, half, half), right.row_range(0, half), {.unit = true});
  multiply(a.from(half, half), Into::kSubtract, below, right.row_range(0, half));
  factor(getrf, a.from(half, half), pivots + half);
  exchange_rows(below, exchanges.from(half, 0), steps - half, false);
  for (int64_t i = half; i < steps; ++i) pivots[i] += static_cast<int32_t>(half);
}

template <class T>
void factor_all(const Stack<T>& matrices, const Stack<T>& factors, int32_t* pivots) {
  if constexpr (!kIsComplex<T>) {
    if (suits_lanes(factors.count, factors.rows, factors.columns)) {
      return eliminate_in_lanes(matrices, factors, pivots);
    }
  }
  const auto getrf = lapack::Routine::find<T>("getrf");
  const int64_t steps = std::min(factors.rows, factors.columns);
  const int64_t size = factors.rows * factors.columns;
  lapack::for_batch(factors.count, size * steps / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Matrix<T> a = factors[i];
      copy_matrix(a, matrices[i]);
      if (all_finite(a.data, size)) {
        factor(getrf, a, pivots + i * steps);
      } else {
        std::fill_n(a.data, size, not_a_number<T>());
        std::iota(pivots + i * steps, pivots + (i + 1) * steps, 1);
      }
    }
  });
}

void run_lu(const op::RawLu& args, Outputs out) {
  if (out[0].count() == 0) return fill(out[2], 0);
  auto* info = out[2].mutable_data<int32_t>();
  visit_field(args.matrix.dtype(), [&]<class T>(T) {
    const auto factors = Stack<T>::output(out[0]);
    factor_all(Stack<T>(args.matrix), factors, out[1].mutable_data<int32_t>());
    for (int64_t i = 0; i < factors.count; ++i) {
      info[i] = first_zero_pivot(factors[i]);
      if (!args.check || info[i] == 0) continue;
      refuse_matrix(args.matrix, i, zero_pivot(info[i]));
    }
  });
}

void run_row_order(const op::RawRowOrder& args, Outputs out) {
  const Tensor given = contiguous_as(args.pivots, DType::Int32);
  const int64_t steps = given.extent(-1);
  const int64_t rows = out[0].extent(-1);
  const auto* pivots = given.data<int32_t>();
  auto* order = out[0].mutable_data<int64_t>();
  for (int64_t i = 0; i < out[0].count(); i += rows, pivots += steps) {
    std::iota(order + i, order + i + rows, 0);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t row = args.inverse ? steps - 1 - step : step;
      SAMPAN_CHECK(pivots[row] >= 1 && pivots[row] <= rows, RuntimeError,
                   "pivots must be from 1 to {}, but one is {}", rows, pivots[row]);
      std::swap(order[i + row], order[i + pivots[row] - 1]);
    }
  }
}

/// Only a damaged exported program gets this far with other pivots.
void require_rows(const Matrix<int32_t>& pivots, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    SAMPAN_CHECK(pivots(row, 0) >= 1 && pivots(row, 0) <= rows, RuntimeError,
                 "pivots must be from 1 to {}, but one is {}", rows, pivots(row, 0));
  }
}

void run_solve(const op::RawSolveFactored& args, Outputs out) {
  const Tensor& x = out[0];
  const Stack<int32_t> pivots(args.pivots, batch_of(x));
  const auto exchange = [&] {
    visit_field(x.dtype(), [&]<class T>(T) {
      const auto stack = Stack<T>::output(x);
      for_batch(stack.count, stack.rows * stack.columns, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          require_rows(pivots[i], stack.rows);
          exchange_rows(stack[i], pivots[i], stack.rows, args.transposed);
        }
      });
    });
  };
  copy(x, args.right);
  if (!args.transposed) exchange();
  solve_triangular(args.factors, args.transposed, x, {.upper = false, .unit = !args.transposed});
  solve_triangular(args.factors, args.transposed, x, {.upper = true, .unit = args.transposed});
  if (args.transposed) exchange();
}

void run_log_det_change(const op::RawLogDetChange& /*args*/, Outputs out) { fill(out[0], 0); }

SAMPAN_CPU_KERNEL(RawLu, run_lu);
SAMPAN_CPU_KERNEL(RawRowOrder, run_row_order);
SAMPAN_CPU_KERNEL(RawSolveFactored, run_solve);
SAMPAN_CPU_KERNEL(RawLogDetChange, run_log_det_change);

}  // namespace
}  // namespace sampan::cpu
