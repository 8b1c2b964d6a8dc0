// Cholesky and LU factors, and solving with triangles. A block does the whole of a small matrix. A
// large one goes to the vendor's solver, or is halved, which leaves most of the work to products.
#include "schema/linalg.h"
#include "schema/decompositions.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/gpu/matrices.h"
#include "core/matrix_errors.h"

namespace sampan::gpu {
namespace {

/// The most columns of a tall matrix that one block factors or solves for.
constexpr int64_t kPanel = 16;

void run_blocks(const char* name, const Array& out, const Array& x, const Array& pivots,
                bool unit) {
  if (out.count() == 0) return;
  Launch launch("complex linalg", name, DType::Complex128, out.sizes,
                {{"all_out", out}, {"all_x", x}, {"all_pivots", pivots.with_dim(-2)}});
  launch.integers("out_steps", IntRef(out.steps).last(2))
      .integers("x_steps", IntRef(x.steps).last(2));
  launch.integer("rows", out.size(-2)).integer("columns", out.size(-1)).option("unit", unit);
  Ints dims(out.sizes.size() - 2);
  std::iota(dims.begin(), dims.end(), 0);
  launch.run(launch.space("batches", dims) * kThreads);
}

void subtract_product(const Array& out, const Array& left, const Array& right) {
  if (out.count() == 0) return;
  const Step step("update");
  const Array negated = Array::temporary(right.sizes, right.dtype());
  calculate(Function::Neg, negated, right);
  multiply_matrices(out, left, negated, out);
}

/// Overwrites `out` with the solution for one triangle.
void substitute(const Array& out, const Array& triangle, bool upper, bool unit) {
  const int64_t n = out.size(-2);
  if (n > kSmallSide) {
    // The half that is solved for first starts at `early`.
    const int64_t half = n / 2;
    const int64_t early = upper ? n - half : 0;
    const int64_t late = upper ? 0 : half;
    const Array known = out.narrowed(-2, early, half);
    const Array rest = out.narrowed(-2, late, n - half);
    const Array rest_rows = triangle.narrowed(-2, late, n - half);
    substitute(known, triangle.narrowed(-2, early, half).narrowed(-1, early, half), upper, unit);
    subtract_product(rest, rest_rows.narrowed(-1, early, half), known);
    return substitute(rest, rest_rows.narrowed(-1, late, n - half), upper, unit);
  }
  // An upper triangle is a lower one read backwards.
  const Array x = upper ? out.reversed(-2) : out;
  const Array lower = upper ? triangle.reversed(-2).reversed(-1) : triangle;
  // Panels of columns are a further batch.
  const int64_t panels = out.size(-1) > kSmallSide ? out.size(-1) / kPanel : 0;
  if (panels > 0) {
    run_blocks("substitute",
               x.narrowed(-1, 0, panels * kPanel).split(-1, panels).transposed(-3, -2),
               lower.with_dim(-3), {}, unit);
  }
  run_blocks("substitute", columns_from(x, panels * kPanel), lower, {}, unit);
}

/// `pivots` is a column for each matrix of `out`.
void exchange_rows(const Array& out, const Array& pivots, bool undoes) {
  Launch launch("complex linalg", "exchange", DType::Complex128, out.sizes,
                {{"out", out}, {"pivots", pivots}});
  launch.option("undoes", undoes).integer("turns", pivots.size(-2));
  launch.may_report(ErrorKind::RuntimeError, "pivots must be from 1 to {1}, but one is {0}");
  launch.run_along(-2, 1);
}

void find_failures(const Array& info, const Array& matrices, bool positive) {
  const Array diagonal = diagonal_of(matrices);
  Launch launch("complex linalg", "first_failure", DType::Complex128, diagonal.sizes,
                {{"x", diagonal}, {"out", info.padded(1)}});
  launch.option("positive", positive).run_along(-1, 1);
}

/// Programs catch this error where it arises, so the host waits. `info` is contiguous.
void raise_failure(const Array& info, const Tensor& matrices, std::string (*problem)(int32_t)) {
  const std::vector<int32_t> places = fetch<int32_t>(info);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != 0) refuse_matrix(matrices, i, problem(places[i]));
  }
}

/// In place, from the lower triangle.
void factor_cholesky(const Array& a) {
  if (a.size(-1) <= kSmallSide) return run_blocks("factor", a, a, {}, false);
  const Step step("halves");
  const int64_t half = a.size(-1) / 2;
  const Array first = corner(a, half, half);
  const Array below = rows_from(a, half).narrowed(-1, 0, half);
  const Array rest = columns_from(rows_from(a, half), half);
  factor_cholesky(first);
  substitute(below.transposed(), conjugated(first), false, false);
  subtract_product(rest, below, conjugated(below).transposed());
  factor_cholesky(rest);
  copy(columns_from(a, half).narrowed(-2, 0, half), Array::number(0));
}

void run_cholesky(const op::RawCholesky& args, Outputs out) {
  const Array factor = stacked(out[0]);
  const Array info = flat(out[1]);
  if (SolverLibrary* solver = solver_for(factor)) {
    const Array a = by_columns(factor.size(0), factor.size(1), factor.size(2), factor.dtype());
    copy(a, stacked(args.matrix));
    const Array failed = solver->solve({SolverLibrary::Routine::Cholesky, a});
    keep_lower(factor, a);
    // It lets an infinite pivot pass.
    find_failures(info, factor, true);
    apply(Function::Where, DType::Int64, info, {failed, failed, info});
  } else {
    copy(out[0], args.matrix);
    factor_cholesky(factor);
    find_failures(info, factor, true);
  }
  if (args.check) raise_failure(info, args.matrix, failed_pivot);
}

/// In place.
void factor_lu(const Array& a, const Array& pivots) {
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  if (n <= kPanel || std::max(m, n) <= kSmallSide) return run_blocks("factor", a, a, pivots, false);
  const int64_t half = std::min(m, n / 2);
  const Array left = a.narrowed(-1, 0, half);
  const Array right = columns_from(a, half);
  const Array earlier = pivots.narrowed(-1, 0, half);
  factor_lu(left, earlier);
  exchange_rows(right, earlier.padded(1), false);
  substitute(right.narrowed(-2, 0, half), corner(a, half, half), false, true);
  if (half == m) return;
  const Array later = columns_from(pivots, half);
  subtract_product(rows_from(right, half), rows_from(left, half), right.narrowed(-2, 0, half));
  factor_lu(rows_from(right, half), later);
  exchange_rows(rows_from(left, half), later.padded(1), false);
  apply(Function::Add, DType::Int64, later, {later, Array::number(half)});
}

void run_lu(const op::RawLu& args, Outputs out) {
  const Array factors = out[0];
  if (factors.count() == 0 || std::max(factors.size(-2), factors.size(-1)) <= kSmallSide) {
    run_blocks("factor", factors, args.matrix, out[1], false);
  } else {
    const Array peaks = peaks_of(args.matrix);
    copy_finite(factors, args.matrix, peaks);
    if (SolverLibrary* solver = solver_for(factors)) {
      const Array pivots = Array::temporary(out[1].extents(), DType::Int64);
      solver->solve(
          {SolverLibrary::Routine::Lu, stacked(factors), pivots.merged(0, pivots.rank() - 1)});
      copy(out[1], pivots);
    } else {
      factor_lu(factors, out[1]);
    }
    spoil(factors, peaks);
  }
  find_failures(out[2], factors, false);
  if (args.check) raise_failure(out[2], args.matrix, zero_pivot);
}

void run_solve_triangular(const op::RawSolveTriangular& a, Outputs out) {
  if (a.check && !a.unit) {
    const Array info = Array::temporary(a.matrix.extents().drop_last(2), DType::Int32);
    find_failures(info, a.matrix, false);
    raise_failure(info, a.matrix, zero_on_diagonal);
  }
  copy(out[0], a.right);
  substitute(out[0], a.matrix, a.upper, a.unit);
}

void run_solve_factored(const op::RawSolveFactored& a, Outputs out) {
  const Array factors = a.transposed ? Array(a.factors).transposed() : a.factors;
  copy(out[0], a.right);
  if (!a.transposed) exchange_rows(out[0], a.pivots, false);
  substitute(out[0], factors, false, !a.transposed);
  substitute(out[0], factors, true, a.transposed);
  if (a.transposed) exchange_rows(out[0], a.pivots, true);
}

void run_row_order(const op::RawRowOrder& a, Outputs out) {
  copy(out[0], Array::positions(out[0].extent(-1), {1}));
  exchange_rows(Array(out[0]).padded(1), Array(a.pivots).padded(1), a.inverse);
}

template <class Args>
void run_zeros(const Args& /*args*/, Outputs out) {
  copy(out[0], Array::number(0));
}

}  // namespace

SAMPAN_GPU_KERNEL(RawCholesky, run_cholesky);
SAMPAN_GPU_KERNEL(RawLu, run_lu);
SAMPAN_GPU_KERNEL(RawSolveTriangular, run_solve_triangular);
SAMPAN_GPU_KERNEL(RawSolveFactored, run_solve_factored);
SAMPAN_GPU_KERNEL(RawRowOrder, run_row_order);
SAMPAN_GPU_KERNEL(RawLogDetChange, run_zeros<op::RawLogDetChange>);
SAMPAN_GPU_KERNEL(RawDetCurvature, run_zeros<op::RawDetCurvature>);

}  // namespace sampan::gpu
