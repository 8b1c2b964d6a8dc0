// Symmetric indefinite systems, by LAPACK, and the primitives that only carry a derivative.
#include "schema/decompositions.h"

#include <cstdlib>
#include <vector>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/lapack.h"
#include "core/check.h"

namespace sampan::cpu {
namespace {

using lapack::Int;
using lapack::Routine;

template <class T>
void run_ldl(const op::RawLdl& args, Outputs out) {
  const auto sytrf = Routine::find<T>(kIsComplex<T> && args.hermitian ? "hetrf" : "sytrf");
  const int64_t n = args.matrix.extent(-1);
  if (n == 0) return fill(out[2], 0);
  lapack::require_countable(n, n, 0);
  const Stack<T> matrices(args.matrix);
  T* factors = out[0].mutable_data<T>();
  Int* pivots = out[1].mutable_data<Int>();
  Int* info = out[2].mutable_data<Int>();
  constexpr Int kNotFinite = -1;
  lapack::for_batch(matrices.count, n * n * n, [&](int64_t begin, int64_t end) {
    lapack::Workspace<T> workspace;
    for (int64_t i = begin; i < end; ++i) {
      const auto a = Matrix<T>::by_columns(factors + i * n * n, n, n);
      copy_matrix(a, matrices[i]);
      clear_above_diagonal(a);
      const auto factor = [&](T* work, Int size) {
        return sytrf('L', n, a.data, n, pivots + i * n, work, size);
      };
      info[i] = all_finite(a.data, n * n) ? workspace.run(factor) : kNotFinite;
    }
  });
  for (int64_t i = 0; i < matrices.count; ++i) {
    if (info[i] == kNotFinite) refuse_matrix(args.matrix, i, "the matrix has non-finite values");
    if (info[i] != 0 && args.check) {
      refuse_matrix(args.matrix, i, text("the matrix is singular: pivot {} is zero", info[i]));
    }
  }
}

/// LAPACK follows the pivots unchecked. A block of two has the same negative one twice.
void require_pivots(const Int* pivots, int64_t n) {
  for (int64_t i = 0; i < n; i += pivots[i] < 0 ? 2 : 1) {
    const bool paired = pivots[i] > 0 || (i + 1 < n && pivots[i + 1] == pivots[i]);
    SAMPAN_CHECK(paired && pivots[i] != 0 && std::abs(int64_t{pivots[i]}) <= n, RuntimeError,
                 "pivot {} is {}, which ldl_factor does not give for {} rows", i, pivots[i], n);
  }
}

template <class T>
void run_ldl_solve(const op::RawLdlSolve& args, Outputs out) {
  const auto sytrs = Routine::find<T>(kIsComplex<T> && args.hermitian ? "hetrs" : "sytrs");
  const IntRef batch = batch_of(out[0]);
  const Stack<T> factors(args.factors, batch);
  const Stack<T> right(args.right, batch);
  const int64_t n = right.rows;
  lapack::require_countable(n, std::max(n, right.columns), 0);
  Ints sizes = batch;
  sizes.append({n, 1});
  const Tensor pivots = Tensor::allocate({to_shape(sizes), DType::Int32});
  copy(pivots, args.pivots);
  Int* order = pivots.mutable_data<Int>();
  for (int64_t i = 0; i < right.count; ++i) require_pivots(order + i * n, n);
  T* solutions = out[0].mutable_data<T>();
  lapack::for_batch(right.count, n * n * right.columns, [&](int64_t begin, int64_t end) {
    std::vector<T> packed(n * n);
    for (int64_t i = begin; i < end; ++i) {
      const auto x = Matrix<T>::by_columns(solutions + i * n * right.columns, n, right.columns);
      copy_matrix(Matrix<T>::by_columns(packed.data(), n, n), factors[i]);
      copy_matrix(x, right[i]);
      sytrs('L', n, right.columns, packed.data(), n, order + i * n, x.data, n);
    }
  });
}

void ldl(const op::RawLdl& args, Outputs out) {
  visit_field(args.matrix.dtype(), [&]<class T>(T) { run_ldl<T>(args, out); });
}

void ldl_solve(const op::RawLdlSolve& args, Outputs out) {
  visit_field(args.right.dtype(), [&]<class T>(T) { run_ldl_solve<T>(args, out); });
}

void as_square_root(const op::RawAsSquareRoot& args, Outputs out) { copy(out[0], args.value); }
void det_curvature(const op::RawDetCurvature& /*args*/, Outputs out) { fill(out[0], 0); }

SAMPAN_CPU_KERNEL(RawLdl, ldl);
SAMPAN_CPU_KERNEL(RawLdlSolve, ldl_solve);
SAMPAN_CPU_KERNEL(RawAsSquareRoot, as_square_root);
SAMPAN_CPU_KERNEL(RawDetCurvature, det_curvature);

}  // namespace
}  // namespace sampan::cpu
