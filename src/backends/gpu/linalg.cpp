// Cholesky and LU factors, and solving with triangles. A block does a whole matrix, which suits
// batches of small ones. A large one is quicker on the CPU, transfers included, and goes there.
#include "schema/linalg.h"

#include <numeric>
#include <vector>

#include "backends/gpu/kernel.h"
#include "core/matrix_errors.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu {
namespace {

constexpr int64_t kLargestSide = 512;

bool is_small(const Tensor& matrices) {
  return matrices.extent(-2) <= kLargestSide && matrices.extent(-1) <= kLargestSide;
}

template <class Args>
bool accepts_matrix(const Args& a) {
  return is_small(a.matrix);
}

template <class Args>
bool accepts_system(const Args& a) {
  return is_small(a.matrix) && is_small(a.right);
}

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

/// An upper triangle is a lower one read backwards.
void substitute(const Array& out, const Array& triangle, bool upper, bool unit) {
  if (!upper) return run_blocks("substitute", out, triangle, {}, unit);
  run_blocks("substitute", out.reversed(-2), triangle.reversed(-2).reversed(-1), {}, unit);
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
  Array diagonal = matrices.without_dims(matrices.rank() - 1);
  diagonal.sizes.back() = std::min(matrices.size(-2), matrices.size(-1));
  diagonal.steps.back() += matrices.step(-1);
  Launch launch("complex linalg", "first_failure", DType::Complex128, diagonal.sizes,
                {{"x", diagonal}, {"out", info.padded(1)}});
  launch.option("positive", positive).run_along(-1, 1);
}

/// Programs catch this error where it arises, so the host waits. `info` is contiguous.
void raise_failure(const Array& info, const Tensor& matrices, std::string (*problem)(int32_t)) {
  std::vector<int32_t> places(info.count());
  accel::Workspace::current().stream().download(places.data(), info.data,
                                                places.size() * sizeof(int32_t));
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != 0) refuse_matrix(matrices, i, problem(places[i]));
  }
}

void run_cholesky(const op::RawCholesky& a, Outputs out) {
  run_blocks("factor", out[0], a.matrix, {}, false);
  find_failures(out[1], out[0], true);
  if (a.check) raise_failure(out[1], a.matrix, failed_pivot);
}

void run_lu(const op::RawLu& a, Outputs out) {
  run_blocks("factor", out[0], a.matrix, out[1], false);
  find_failures(out[2], out[0], false);
  if (a.check) raise_failure(out[2], a.matrix, zero_pivot);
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

void run_log_det_change(const op::RawLogDetChange& /*args*/, Outputs out) {
  copy(out[0], Array::number(0));
}

}  // namespace

SAMPAN_GPU_KERNEL(RawCholesky, run_cholesky, accepts_matrix<op::RawCholesky>);
SAMPAN_GPU_KERNEL(RawLu, run_lu, accepts_matrix<op::RawLu>);
SAMPAN_GPU_KERNEL(RawSolveTriangular, run_solve_triangular, accepts_system<op::RawSolveTriangular>);
SAMPAN_GPU_KERNEL(RawSolveFactored, run_solve_factored, accepts_system<op::RawSolveFactored>);
SAMPAN_GPU_KERNEL(RawRowOrder, run_row_order);
SAMPAN_GPU_KERNEL(RawLogDetChange, run_log_det_change);

}  // namespace sampan::gpu
