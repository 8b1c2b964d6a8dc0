// Gaussian elimination, and what rests on it: general systems, inverses and determinants.
#include <cmath>

#include "ops/linalg/common.h"
#include "schema/decompositions.h"

namespace sampan::op {

using namespace linalg;

namespace {

void require_pivoting(bool pivot) {
  SAMPAN_CHECK(pivot, NotImplementedError, "elimination without pivoting is not supported");
}

void require_pivots(const Tensor& factors, const Tensor& pivots) {
  const Shape shape = with_batch(batch_shape(factors), shorter_side(factors));
  SAMPAN_CHECK(pivots.dtype() == DType::Int32 && pivots.shape() == ShapeRef(shape), RuntimeError,
               "the pivots must be int32 of shape {}, as lu_factor gives them, but they are {} of "
               "shape {}",
               shape, pivots.dtype(), pivots.shape());
}

/// P^T x, or P x if `inverse`.
Tensor permute_rows(const Tensor& x, const Tensor& pivots, bool inverse) {
  const Tensor order = as_columns(_row_order(pivots, x.size(-2), inverse));
  const Shape shape = broadcast_shapes(x.shape(), order.shape());
  return gather(expand(x, shape), -2, expand(order, shape));
}

Tensor unit_lower(const Tensor& factors) { return tril(factors, -1) + identity_like(factors); }

/// The gradient of P^T A for a square A, from that of its packed factors.
Tensor square_gradient(const Tensor& factors, const Tensor& grad) {
  const Tensor flipped = transposed(factors);
  const Tensor middle = tril(times(transposed(unit_lower(factors)), tril(grad, -1)), -1) +
                        triu(times(triu(grad), tril(flipped)));
  return solve_right(flipped, solve_left(flipped, middle, true, true), false);
}

/// Factors that carry no derivative, since the operations that use them take it from the matrix.
struct Elimination {
  Elimination(const Tensor& a, bool check) {
    require_square(a);
    const auto results = _lu(detach(a), check);
    factors = results[0];
    pivots = as_columns(results[1]);
    info = results[2];
  }

  /// The determinant of the permutation.
  Tensor parity() const {
    const Tensor stays = arange(1, factors.size(-1) + 1, 1, DType::Int32, factors.device());
    const Tensor exchanges = sum(ne(pivots, as_columns(stays)), {-2, -1});
    return 1 - 2 * bitwise_and(exchanges, 1);
  }

  Tensor determinant() const { return parity() * prod(diagonals(factors), -1); }

  Tensor factors;
  Tensor pivots;
  Tensor info;
};

Tensor inverse_transposed(const Tensor& a, const Tensor& factors, const Tensor& pivots) {
  return _solve_factored(a, identity_like(a), factors, pivots, true);
}

/// The slope of a determinant is the transposed adjugate. That of a singular U is c x y^T, with
/// null vectors that are 1 at the first and at the last zero pivot, and c the cofactor where those
/// cross. `mended` has ones for the zero pivots, which changes neither vector.
Tensor singular_change(const Tensor& a, const Elimination& lu, const Tensor& is_zero,
                       const Tensor& mended) {
  const Tensor seen = cumsum(is_zero, -1);
  const auto unit_at = [&](const Tensor& is_place) {
    return as_columns(to(bitwise_and(is_zero, is_place), a.dtype()));
  };
  const Tensor first = unit_at(eq(seen, 1));
  const Tensor last = unit_at(eq(seen, sum(is_zero, {-1}, true)));
  const Tensor cofactor =
      Elimination(triu(lu.factors) + last * transposed(first), false).determinant();
  const Tensor x = solve_left(mended, first, true);
  const Tensor y = _solve_factored(detach(a), last, mended, lu.pivots, true);
  return where(ne(lu.info, 0), lu.parity() * cofactor, 0) *
         sum(y * times(a - detach(a), x), {-2, -1});
}

Tensor differentiable_determinant(const Tensor& a, const Elimination& lu) {
  const Tensor singular = ne(lu.info, 0);
  const Tensor is_zero = eq(diagonals(lu.factors), 0);
  const Tensor mended = lu.factors + diagonal_matrices(to(is_zero, a.dtype()));
  const Tensor change = _log_det_change(a, mended, lu.pivots);
  const Tensor curvature = _det_curvature(where(as_columns(as_columns(singular)), a, 0), false);
  // A singular matrix gets only two derivatives. This term is zero, as are two of its own, but the
  // third is infinite.
  const Tensor spoiler = pow(where(singular, abs(change), 1), 2.5);
  return where(singular, singular_change(a, lu, is_zero, mended) + curvature + spoiler,
               where(singular, 0, lu.determinant()) * exp(change));
}

}  // namespace

Layouts RawLu::infer() const {
  require_matrices(matrix);
  const ShapeRef batch = batch_shape(matrix);
  return {by_columns(batch, matrix.size(-2), matrix.size(-1), matrix.dtype()),
          Layout(with_batch(batch, shorter_side(matrix)), DType::Int32),
          Layout(batch, DType::Int32)};
}

// What lies outside the leading square is a triangular solve with that square's factors.
Grads RawLu::derivative(const Backward& b) const {
  const Tensor& factors = b.result(0);
  const auto finish = [&](const Tensor& grad) {
    return Grads{permute_rows(grad, b.result(1), true)};
  };
  if (factors.size(-2) == factors.size(-1)) return finish(square_gradient(factors, b.grad()));
  const bool wide = factors.size(-2) < factors.size(-1);
  const int64_t dim = wide ? -1 : -2;
  const SymInt k = shorter_side(factors);
  const Tensor square = narrow(factors, dim, 0, k);
  const Tensor outside = transposed(slice(factors, dim, k));
  const Tensor given = slice(b.grad(), dim, k);
  const Tensor rest = wide ? solve_left(transposed(square), given, true, true)
                           : solve_right(transposed(square), given, false);
  const Tensor share = wide ? tril(times(rest, outside), -1) : triu(times(outside, rest));
  return finish(cat({square_gradient(square, narrow(b.grad(), dim, 0, k) - share), rest}, dim));
}

Layouts RawRowOrder::infer() const {
  SAMPAN_CHECK(pivots.dtype() == DType::Int32 && pivots.size(-1) <= rows, RuntimeError,
               "expected up to {} int32 pivots, but got {} of shape {}", rows, pivots.dtype(),
               pivots.shape());
  return {Layout(with_batch(pivots.shape().drop_last(1), rows), DType::Int64)};
}

Layouts RawSolveFactored::infer() const {
  require_square(matrix);
  require_system(matrix, right);
  require_square(factors);
  require_system(factors, right);
  const Shape batch = broadcast_shapes(batch_shape(factors), batch_shape(right));
  SAMPAN_CHECK(pivots.dtype() == DType::Int32 && pivots.dim() >= 2 &&
                   pivots.size(-2) == factors.size(-1) && pivots.size(-1) == 1 &&
                   broadcasts_to(batch_shape(pivots), batch),
               RuntimeError, "{} pivots of shape {} do not suit factors of shape {}",
               pivots.dtype(), pivots.shape(), factors.shape());
  return {Layout(with_batch(broadcast_shapes(batch, batch_shape(matrix)), right.shape().last(2)),
                 matrix.dtype())};
}

Grads RawSolveFactored::derivative(const Backward& b) const {
  const Tensor pulled = _solve_factored(matrix, b.grad(), factors, pivots, !transposed);
  if (!b.needs(matrix)) return {{}, pulled};
  const Tensor whole = times(-pulled, linalg::transposed(b.result()));
  return {transposed ? linalg::transposed(whole) : whole, pulled};
}

Layouts RawLogDetChange::infer() const {
  require_square(matrix);
  return {Layout(broadcast_shapes(batch_shape(matrix), batch_shape(factors)), matrix.dtype())};
}

Grads RawLogDetChange::derivative(const Backward& b) const {
  return {as_columns(as_columns(b.grad())) * inverse_transposed(matrix, factors, pivots)};
}

std::array<Tensor, 3> LinalgLuFactorEx::composite() const {
  require_pivoting(pivot);
  return _lu(A, check_errors);
}

std::array<Tensor, 2> LinalgLuFactor::composite() const {
  const auto results = linalg_lu_factor_ex(A, pivot, true);
  return {results[0], results[1]};
}

std::array<Tensor, 3> LinalgLu::composite() const {
  const auto results = linalg_lu_factor_ex(A, pivot);
  return lu_unpack(results[0], results[1]);
}

std::array<Tensor, 3> LuUnpack::composite() const {
  require_matrices(LU_data);
  std::array<Tensor, 3> results = {nothing(LU_data), nothing(LU_data), nothing(LU_data)};
  if (unpack_pivots) {
    require_pivots(LU_data, LU_pivots);
    const SymInt rows = LU_data.size(-2);
    results[0] = permute_rows(eye(rows, rows, LU_data.dtype(), LU_data.device()), LU_pivots, true);
  }
  if (unpack_data) {
    results[1] = unit_lower(narrow(LU_data, -1, 0, shorter_side(LU_data)));
    results[2] = triu(narrow(LU_data, -2, 0, shorter_side(LU_data)));
  }
  return results;
}

Tensor LinalgLuSolve::composite() const {
  require_square(LU, "LU");
  require_pivots(LU, pivots);
  require_system(LU, B, left);
  if (!left) {
    const Tensor flipped = linalg_lu_solve(LU, pivots, sampan::adjoint(B), true, !adjoint);
    return resolve_conj(sampan::adjoint(flipped));
  }
  return solve_batch(LU, B, [&](const Tensor& b) {
    const Tensor a = adjoint ? sampan::adjoint(LU) : LU;
    const Tensor halfway =
        _solve_triangular(a, adjoint ? b : permute_rows(b, pivots, false), false, !adjoint, true);
    const Tensor x = _solve_triangular(a, halfway, true, adjoint, true);
    return adjoint ? permute_rows(x, pivots, true) : x;
  });
}

Tensor LuSolve::composite() const { return linalg_lu_solve(LU_data, LU_pivots, b); }

std::array<Tensor, 2> LinalgSolveEx::composite() const {
  require_square(A, "A");
  const bool vectors = holds_vectors(A, B);
  SAMPAN_CHECK(left || !vectors, RuntimeError,
               "with left=False, B of shape {} cannot be vectors; use B.unsqueeze(-2) for rows",
               B.shape());
  const Tensor b = vectors ? as_columns(B) : B;
  require_system(A, b, left);
  const Elimination lu(A, check_errors);
  const Tensor x = solve_batch(A, left ? b : transposed(b), [&](const Tensor& right) {
    return _solve_factored(A, right, lu.factors, lu.pivots, !left);
  });
  return {vectors ? squeeze(x, {-1}) : left ? x : transposed(x), lu.info};
}

Tensor LinalgSolve::composite() const { return linalg_solve_ex(A, B, left, true)[0]; }

std::array<Tensor, 2> LinalgInvEx::composite() const {
  const Elimination lu(A, check_errors);
  return {_solve_factored(A, identity_like(A), lu.factors, lu.pivots, false), lu.info};
}

Tensor LinalgInv::composite() const { return linalg_inv_ex(A, true)[0]; }
Tensor Inverse::composite() const { return linalg_inv(input); }

Tensor Det::composite() const {
  const Elimination lu(A, false);
  return may_be_differentiated(A) ? differentiable_determinant(A, lu) : lu.determinant();
}

std::array<Tensor, 2> Slogdet::composite() const {
  const Elimination lu(A, false);
  const Tensor pivots = diagonals(lu.factors);
  const Tensor direction = lu.parity() * prod(sgn(pivots), -1);
  const Tensor size = sum(log(abs(pivots)), {-1});
  if (!may_be_differentiated(A)) return {direction, size};
  const Tensor change = _log_det_change(A, lu.factors, lu.pivots);
  return {is_complex(A.dtype()) ? direction * exp(change - real(change)) : direction,
          size + real(change)};
}

Tensor Logdet::composite() const {
  const auto [direction, size] = slogdet(input);
  if (is_complex(input.dtype())) return sampan::complex(size, angle(direction));
  return size + where(lt(direction, 0), NAN, zeros_like(direction));
}

Tensor LinalgTensorinv::composite() const {
  SAMPAN_CHECK(ind > 0 && ind <= A.dim(), RuntimeError, "ind must be from 1 to {}, but it is {}",
               A.dim(), ind);
  const ShapeRef rows = A.shape().first(ind);
  const ShapeRef columns = A.shape().drop_first(ind);
  SAMPAN_CHECK(product(rows) == product(columns), RuntimeError,
               "the sizes {} and {} must have the same product", rows, columns);
  return reshape(linalg_inv(reshape(A, {product(rows), product(rows)})), with_batch(columns, rows));
}

Tensor LinalgTensorsolve::composite() const {
  Ints last;
  for (auto place = -static_cast<int64_t>(dims.size()); place < 0; ++place) last.push_back(place);
  const Tensor a = dims.empty() ? A : movedim(A, dims, last);
  const SymInt n = B.numel();
  SAMPAN_CHECK(a.dim() >= B.dim() && product(a.shape().first(B.dim())) == n &&
                   product(a.shape().drop_first(B.dim())) == n,
               RuntimeError,
               "A's shape {} must split into two parts, each with the product of B's shape {}",
               a.shape(), B.shape());
  return reshape(linalg_solve(reshape(a, {n, n}), reshape(B, {n})), a.shape().drop_first(B.dim()));
}

}  // namespace sampan::op
