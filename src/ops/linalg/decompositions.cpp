#include "schema/decompositions.h"

#include <cmath>

#include "ops/linalg/common.h"
#include "sampan/ops/elementary.h"
#include "sampan/ops/padding.h"
#include "schema/check.h"

namespace sampan::op {

using namespace linalg;

namespace {

Tensor hermitian_part(const Tensor& matrices) { return (matrices + adjoint(matrices)) * 0.5; }

/// The Hermitian matrix with these eigenvalues and eigenvectors.
Tensor from_spectrum(const Tensor& values, const Tensor& vectors) {
  return hermitian_part(times(vectors * as_rows(values), adjoint(vectors)));
}

/// For each element of the last dimension, the product of the others.
Tensor product_of_others(const Tensor& x) {
  const auto before = [](const Tensor& t) {
    return cumprod(narrow(pad(t, {1, 0}, "constant", 1), -1, 0, t.size(-1)), -1);
  };
  return before(x) * flip(before(flip(x, {-1})), {-1});
}

}  // namespace

Layouts RawLdl::infer() const {
  require_square(matrix);
  const SymInt n = matrix.size(-1);
  return {by_columns(batch_shape(matrix), n, n, matrix.dtype()),
          Layout(matrix.shape().drop_last(1), DType::Int32),
          Layout(batch_shape(matrix), DType::Int32)};
}

Layouts RawLdlSolve::infer() const {
  require_square(factors, "LD");
  require_system(factors, right);
  const Shape batch = broadcast_shapes(batch_shape(factors), batch_shape(right));
  SAMPAN_CHECK(pivots.dtype() == DType::Int32 && pivots.dim() >= 2 &&
                   pivots.size(-2) == factors.size(-1) && pivots.size(-1) == 1 &&
                   broadcasts_to(batch_shape(pivots), batch),
               RuntimeError, "{} pivots of shape {} do not suit factors of shape {}",
               pivots.dtype(), pivots.shape(), factors.shape());
  return {by_columns(batch, right.size(-2), right.size(-1), right.dtype())};
}

Layouts RawAsSquareRoot::infer() const {
  require_square(value);
  return {Layout(value.shape(), value.dtype())};
}

// X dX + dX X = dA, which X's eigenvectors make elementwise.
Grads RawAsSquareRoot::derivative(const Backward& b) const {
  const auto [roots, v] = _eigh(b.result(), true);
  const Tensor turned = times(adjoint(v), times(hermitian_part(b.grad()), v));
  return {times(v, times(turned / (as_rows(roots) + as_columns(roots)), adjoint(v)))};
}

Layouts RawDetCurvature::infer() const {
  require_square(matrix);
  return {Layout(slope ? matrix.shape() : batch_shape(matrix), matrix.dtype())};
}

// With A = U S Vh and M = U^H dA Vh^H, the quadratic part of det(S + M) is the sum over i < j of
// (M_ii M_jj - M_ij M_ji) times the other singular values.
Grads RawDetCurvature::derivative(const Backward& b) const {
  if (!slope) return {as_columns(as_columns(b.grad())) * _det_curvature(matrix, true)};
  const auto [u, s, vh] = _svd(detach(matrix), true, false);
  const Tensor m = times(adjoint(u), times(b.grad(), adjoint(vh)));
  const Tensor diagonal = diagonal_mask(matrix.size(-1), matrix.device());
  const Tensor others = where(diagonal, 0, product_of_others(where(diagonal, 1, as_rows(s))));
  const Tensor change =
      diagonal_matrices(sum(others * as_rows(diagonals(m)), {-1})) - others * transposed(m);
  return {as_columns(as_columns(det(u) * det(vh))) * times(conj(u), times(change, conj(vh)))};
}

std::array<Tensor, 3> LinalgLdlFactorEx::composite() const {
  return _ldl(detach(A), hermitian, check_errors);
}

std::array<Tensor, 2> LinalgLdlFactor::composite() const {
  const auto results = linalg_ldl_factor_ex(A, hermitian, true);
  return {results[0], results[1]};
}

Tensor LinalgLdlSolve::composite() const {
  SAMPAN_CHECK(is_integer(pivots.dtype()) && pivots.dim() > 0, RuntimeError,
               "the pivots must be vectors of integers, but they are {} of shape {}",
               pivots.dtype(), pivots.shape());
  const Tensor narrowed = to(clamp(to(pivots, DType::Int64), -INT32_MAX, INT32_MAX), DType::Int32);
  return _ldl_solve(detach(LD), as_columns(narrowed), detach(B), hermitian);
}

Tensor LinalgMatrixSqrth::composite() const {
  const auto [values, vectors] = _eigh(detach(A), true);
  // Rounding may leave a zero eigenvalue a little negative.
  const Tensor slack = as_columns(largest(abs(values))) * epsilon(A.dtype()) * A.size(-1);
  const Tensor rounded = where(ge(values, -slack), clamp(values, 0), values);
  const Tensor checked = _in_range(contiguous(rounded), 0, INFINITY, "eigenvalues");
  const Tensor root = from_spectrum(sqrt(checked), vectors);
  return may_be_differentiated(A) ? _as_square_root(A, root) : root;
}

std::array<Tensor, 2> LinalgPolar::composite() const {
  require_matrices(A, "A");
  SAMPAN_CHECK(A.size(-2) >= A.size(-1), RuntimeError,
               "A needs at least as many rows as columns, but its shape is {}", A.shape());
  const auto [u, s, vh] = _svd(detach(A), true, false);
  const Tensor rotation = times(u, vh);
  const Tensor stretch = from_spectrum(s, adjoint(vh));
  if (!may_be_differentiated(A)) return {rotation, stretch};
  const Tensor h = _as_square_root(times(adjoint(A), A), stretch);
  const Tensor quotient = linalg_solve_ex(h, A, false)[0];
  return {rotation + where(isfinite(quotient), quotient - detach(quotient), 0), h};
}

std::array<Tensor, 2> RawExtremeEigenpairs::composite() const {
  require_square(A, "A");
  SAMPAN_CHECK(k >= 1 && k <= A.size(-1), ValueError, "k must be from 1 to {}, but it is {}",
               A.size(-1), k);
  const Tensor l = B.defined() ? linalg_cholesky(B) : Tensor();
  auto [values, vectors] =
      linalg_eigh(l.defined() ? solve_right(adjoint(l), solve_left(l, A, false), true) : A);
  const auto end_of = [&](const Tensor& x) {
    return narrow(largest ? flip(x, {-1}) : x, -1, 0, k);
  };
  vectors = end_of(vectors);
  return {end_of(values), l.defined() ? solve_left(adjoint(l), vectors, true) : vectors};
}

}  // namespace sampan::op
