// QR, eigenvalues and singular values, and what rests on them: ranks and least squares.
#include <utility>

#include "ops/linalg/common.h"
#include "ops/window.h"

namespace sampan::op {

using namespace linalg;

namespace {

Tensor grad_or_zeros(const Backward& b, size_t output) {
  const Tensor& result = b.result(output);
  return b.grad(output).defined() ? b.grad(output) : broadcast_zeros(result, result.shape());
}

Tensor sum_defined(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() ? a + b : a.defined() ? a : b;
}

/// matrices / divisors, with zeros on the diagonal.
Tensor divide_off_diagonal(const Tensor& matrices, const Tensor& divisors) {
  const Tensor mask = diagonal_mask(matrices.size(-1), matrices.device());
  return where(mask, 0, matrices / where(mask, 1, divisors));
}

/// Element (i, j) is values[j] - values[i].
Tensor gaps(const Tensor& values) { return as_rows(values) - as_columns(values); }

Tensor skew(const Tensor& matrices) { return (matrices - adjoint(matrices)) * 0.5; }

/// For each column, the factor of magnitude 1 that makes its largest element real and positive.
/// LAPACK's choice of phase has no derivative; with this one, any loss can be differentiated.
Tensor phase_fixes(const Tensor& vectors) {
  if (vectors.size(-2) == 0) return new_ones(vectors, {1, vectors.size(-1)});
  const Tensor peaks = gather(vectors, -2, argmax(abs(detach(vectors)), -2, true));
  return abs(peaks) / peaks;
}

Tensor with_fixed_phases(const Tensor& vectors) {
  return is_complex(vectors.dtype()) ? vectors * phase_fixes(vectors) : vectors;
}

/// The matrix whose lower triangle holds what the named triangle of `a` says.
Tensor as_lower(const Tensor& a, std::string_view triangle) {
  require_square(a);
  if (triangle == "U" || triangle == "u") return adjoint(a);
  SAMPAN_CHECK(triangle == "L" || triangle == "l", RuntimeError,
               "UPLO must be 'L' or 'U', but it is '{}'", triangle);
  return a;
}

void require_no_driver(std::optional<std::string_view> driver) {
  SAMPAN_CHECK(!driver, RuntimeError,
               "driver must be None, since there is one method, but it is '{}'", *driver);
}

/// Which of the singular values of `a` do not count as zero.
Tensor significant(const Tensor& values, const Tensor& a, const Tensor& atol, const Tensor& rtol) {
  const auto converted = [&](const Tensor& tolerance) {
    SAMPAN_CHECK(!is_complex(tolerance.dtype()), RuntimeError, "a tolerance cannot be {}",
                 tolerance.dtype());
    return to(detach(tolerance), values.dtype());
  };
  const Tensor peak = largest(detach(values));
  Tensor limit = rtol.defined() ? peak * converted(rtol)
                                : peak * epsilon(a.dtype()) * std::max(a.size(-2), a.size(-1));
  if (atol.defined()) {
    const Tensor floor = converted(atol);
    limit = maximum(rtol.defined() ? limit : where(gt(floor, 0), 0, limit), floor);
  }
  return gt(values, as_columns(maximum(limit, 0)));
}

Tensor reciprocals(const Tensor& values, const Tensor& kept) { return where(kept, 1 / values, 0); }

Tensor pseudoinverse(const Tensor& a, const Tensor& u, const Tensor& scales, const Tensor& vh) {
  const Tensor value = times(adjoint(vh) * as_rows(scales), adjoint(u));
  return may_be_differentiated(a) ? _as_pseudoinverse(a, value) : value;
}

/// For a matrix with at least as many rows as columns, so that no product is larger than it.
/// No product holds p more than twice, as the result does, so none overflows or underflows early.
Tensor pseudoinverse_gradient(const Tensor& a, const Tensor& p, const Tensor& grad) {
  const Tensor inward = times(p, adjoint(grad));
  const Tensor small = inward - times(inward, times(p, a)) - adjoint(inward);
  const Tensor outside = adjoint(grad) - times(a, inward);
  return times(outside, times(p, adjoint(p))) + times(adjoint(p), small);
}

Tensor full_rank_least_squares(const Tensor& a, const Tensor& b) {
  const bool tall = a.size(-2) >= a.size(-1);
  const auto [q, r] = linalg_qr(tall ? a : adjoint(a));
  return tall ? linalg_solve_triangular(r, times(adjoint(q), b), true)
              : times(q, linalg_solve_triangular(adjoint(r), b, false));
}

}  // namespace

Layouts RawQr::infer() const {
  require_matrices(matrix);
  SAMPAN_CHECK(mode == "reduced" || mode == "complete" || mode == "r", RuntimeError,
               "mode must be 'reduced', 'complete' or 'r', but it is '{}'", mode);
  const ShapeRef batch = batch_shape(matrix);
  const SymInt inner = mode == "complete" ? matrix.size(-2) : shorter_side(matrix);
  return {mode == "r" ? Layout() : by_columns(batch, matrix.size(-2), inner, matrix.dtype()),
          by_columns(batch, inner, matrix.size(-1), matrix.dtype())};
}

Grads RawQr::derivative(const Backward& b) const {
  const Tensor& q = b.result(0);
  const Tensor& r = b.result(1);
  const SymInt k = r.size(-2);
  SAMPAN_CHECK(k <= r.size(-1), RuntimeError,
               "a complete QR decomposition with more rows than columns has no derivative; use "
               "mode='reduced'");
  const Tensor q_grad = grad_or_zeros(b, 0);
  const Tensor r_grad = triu(grad_or_zeros(b, 1));
  // Columns of R past the leading square are the adjoint of Q times those of the matrix.
  const bool wide = k < r.size(-1);
  const Tensor rest = slice(r_grad, -1, k);
  const Tensor whole = wide ? q_grad + times(q, times(slice(r, -1, k), adjoint(rest))) : q_grad;
  const Tensor square = narrow(r, -1, 0, k);
  const Tensor middle = times(square, adjoint(narrow(r_grad, -1, 0, k))) - times(adjoint(whole), q);
  const Tensor leading =
      solve_right(adjoint(square), whole + times(q, mirror_lower(middle)), false);
  return {wide ? cat({leading, times(q, rest)}, -1) : leading};
}

Layouts RawEigh::infer() const {
  require_square(matrix);
  const SymInt n = matrix.size(-1);
  return {Layout(matrix.shape().drop_last(1), real_dtype(matrix.dtype())),
          with_vectors ? by_columns(batch_shape(matrix), n, n, matrix.dtype()) : Layout()};
}

Grads RawEigh::derivative(const Backward& b) const {
  const Tensor& v = b.result(1);
  Tensor left = b.grad(0).defined() ? v * as_rows(b.grad(0)) : Tensor();
  if (b.grad(1).defined()) {
    const Tensor turns = divide_off_diagonal(skew(times(adjoint(v), b.grad(1))), gaps(b.result(0)));
    left = sum_defined(left, times(v, turns));
  }
  return {times(left, adjoint(v))};
}

Layouts RawEig::infer() const {
  require_square(matrix);
  const SymInt n = matrix.size(-1);
  const DType dtype = complex_dtype(matrix.dtype());
  return {Layout(matrix.shape().drop_last(1), dtype),
          with_vectors ? by_columns(batch_shape(matrix), n, n, dtype) : Layout()};
}

Grads RawEig::derivative(const Backward& b) const {
  const Tensor& v = b.result(1);
  const Tensor vh = adjoint(v);
  Tensor middle = b.grad(0).defined() ? diagonal_matrices(b.grad(0)) : Tensor();
  if (b.grad(1).defined()) {
    // The vectors keep their length, so the gradient along each has no effect.
    const Tensor across = b.grad(1) - v * real(sum(conj(v) * b.grad(1), {-2}, true));
    middle = sum_defined(middle, divide_off_diagonal(times(vh, across), conj(gaps(b.result(0)))));
  }
  const Tensor grad = linalg_solve_ex(vh, times(middle, vh))[0];
  return {is_complex(b.dtype(matrix)) ? grad : real(grad)};
}

Layouts RawSvd::infer() const {
  require_matrices(matrix);
  const ShapeRef batch = batch_shape(matrix);
  const SymInt m = matrix.size(-2);
  const SymInt n = matrix.size(-1);
  const SymInt k = shorter_side(matrix);
  const Layout values(with_batch(batch, k), real_dtype(matrix.dtype()));
  if (!with_vectors) return {Layout(), values, Layout()};
  return {by_columns(batch, m, full ? m : k, matrix.dtype()), values,
          by_columns(batch, full ? n : k, n, matrix.dtype())};
}

// Vectors past the last singular value are not determined, and carry no gradient.
Grads RawSvd::derivative(const Backward& b) const {
  const Tensor& s = b.result(1);
  const SymInt k = s.size(-1);
  const Tensor u = narrow(b.result(0), -1, 0, k);
  const Tensor vh = narrow(b.result(2), -2, 0, k);
  if (!b.grad(0).defined() && !b.grad(2).defined()) return {times(u * as_rows(b.grad(1)), vh)};

  const Tensor u_grad = narrow(grad_or_zeros(b, 0), -1, 0, k);
  const Tensor vh_grad = narrow(grad_or_zeros(b, 2), -2, 0, k);
  const Tensor u_inside = times(adjoint(u), u_grad);
  const Tensor v_inside = times(vh, adjoint(vh_grad));
  const Tensor against = skew(u_inside - v_inside);
  const Tensor sums = as_rows(s) + as_columns(s);
  // Its diagonal is a change of phase, which real vectors do not have.
  const Tensor middle =
      divide_off_diagonal(skew(u_inside + v_inside), gaps(s)) +
      (is_complex(u.dtype()) ? against / sums : divide_off_diagonal(against, sums)) +
      diagonal_matrices(grad_or_zeros(b, 1));
  Tensor left = times(u, middle);
  if (k < u.size(-2) && b.grad(0).defined())
    left = left + (u_grad - times(u, u_inside)) / as_rows(s);
  const Tensor grad = times(left, vh);
  if (k == vh.size(-1) || !b.grad(2).defined()) return {grad};
  return {grad + times(u / as_rows(s), vh_grad - times(adjoint(v_inside), vh))};
}

Layouts RawAsPseudoinverse::infer() const {
  const Shape batch = broadcast_shapes(batch_shape(matrix), batch_shape(value));
  return {Layout(with_batch(batch, value.shape().last(2)), value.dtype())};
}

Grads RawAsPseudoinverse::derivative(const Backward& b) const {
  if (matrix.size(-2) >= matrix.size(-1))
    return {pseudoinverse_gradient(matrix, b.result(), b.grad())};
  return {transposed(
      pseudoinverse_gradient(transposed(matrix), transposed(b.result()), transposed(b.grad())))};
}

std::array<Tensor, 2> LinalgQr::composite() const {
  if (mode != "r") return _qr(A, mode);
  return {nothing(A), _qr(A, may_be_differentiated(A) ? "reduced" : "r")[1]};
}

std::array<Tensor, 2> Qr::composite() const {
  return linalg_qr(input, some ? "reduced" : "complete");
}

// The product is I - V T V^H, where (I + diag(tau) U) T = diag(tau) and U is V^H V above its
// diagonal.
Tensor LinalgHouseholderProduct::composite() const {
  require_matrices(A, "A");
  SAMPAN_CHECK(tau.dtype() == A.dtype() && tau.dim() == A.dim() - 1 &&
                   tau.shape().drop_last(1) == batch_shape(A) && tau.size(-1) <= A.size(-1) &&
                   A.size(-1) <= A.size(-2),
               RuntimeError,
               "expected A of shape (..., m, n) and tau of shape (..., k) with m >= n >= k, in one "
               "dtype, but got {} {} and {} {}",
               A.dtype(), A.shape(), tau.dtype(), tau.shape());
  const Tensor given = narrow(A, -1, 0, tau.size(-1));
  const Tensor v = tril(given, -1) + identity_like(given);
  const Tensor scaled = as_columns(tau) * adjoint(v);
  const Tensor mixed = solve_left(times(scaled, v), narrow(scaled, -1, 0, A.size(-1)), true, true);
  return identity_like(A) - times(v, mixed);
}

std::array<Tensor, 2> LinalgEigh::composite() const {
  const auto [values, vectors] = _eigh(as_lower(A, UPLO), true);
  return {values, with_fixed_phases(vectors)};
}

Tensor LinalgEigvalsh::composite() const {
  return _eigh(as_lower(A, UPLO), may_be_differentiated(A))[0];
}

std::array<Tensor, 2> LinalgEig::composite() const {
  const auto [values, vectors] = _eig(A, true);
  return {values, with_fixed_phases(vectors)};
}

Tensor LinalgEigvals::composite() const { return _eig(A, may_be_differentiated(A))[0]; }

std::array<Tensor, 3> LinalgSvd::composite() const {
  require_no_driver(driver);
  const auto [u, s, vh] = _svd(A, true, full_matrices);
  if (!is_complex(A.dtype())) return {u, s, vh};
  const Tensor fixes = phase_fixes(narrow(u, -1, 0, s.size(-1)));
  const auto padded = [&, k = s.size(-1)](SymInt size) {
    return cat({fixes, new_ones(fixes, with_batch(fixes.shape().drop_last(1), size - k))}, -1);
  };
  return {u * padded(u.size(-1)), s, adjoint(padded(vh.size(-2))) * vh};
}

Tensor LinalgSvdvals::composite() const {
  require_no_driver(driver);
  return _svd(A, may_be_differentiated(A), false)[1];
}

std::array<Tensor, 3> Svd::composite() const {
  if (compute_uv) {
    const auto [u, s, vh] = linalg_svd(input, !some);
    return {u, s, resolve_conj(adjoint(vh))};
  }
  const Tensor s = linalg_svdvals(input);
  const auto blank = [&](SymInt n) {
    return new_zeros(input, with_batch(batch_shape(input), {n, n}));
  };
  return {blank(input.size(-2)), s, blank(input.size(-1))};
}

Tensor LinalgPinv::composite() const {
  if (hermitian) {
    const auto [values, v] = _eigh(detach(A), true);
    // The derivative is that for the whole matrix, at the values that the lower triangle gives it.
    const Tensor whole = may_be_differentiated(A)
                             ? mirror_lower(detach(A)) + where(isfinite(A), A - detach(A), 0)
                             : A;
    return pseudoinverse(whole, v, reciprocals(values, significant(abs(values), A, atol, rtol)),
                         adjoint(v));
  }
  const auto [u, s, vh] = _svd(detach(A), true, false);
  return pseudoinverse(A, u, reciprocals(s, significant(s, A, atol, rtol)), vh);
}

Tensor LinalgPinvRelative::composite() const { return linalg_pinv(A, {}, rcond, hermitian); }
Tensor Pinverse::composite() const { return linalg_pinv(input, {}, rcond, false); }

Tensor LinalgMatrixRank::composite() const {
  const Tensor values =
      hermitian ? abs(_eigh(detach(A), false)[0]) : _svd(detach(A), false, false)[1];
  return sum(significant(values, A, atol, rtol), {-1});
}

Tensor LinalgMatrixRankAbsolute::composite() const {
  return linalg_matrix_rank(A, tol, 0.0, hermitian);
}

std::array<Tensor, 4> LinalgLstsq::composite() const {
  const std::string_view method = driver.value_or("gelsy");
  const bool gives_values = method == "gelsd" || method == "gelss";
  SAMPAN_CHECK(gives_values || method == "gels" || method == "gelsy", RuntimeError,
               "driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', but it is '{}'", method);
  require_matrices(A, "A");
  const bool vectors = holds_vectors(A, B);
  const Tensor b = vectors ? as_columns(B) : B;
  require_system(A, b);

  const DType real_type = real_dtype(A.dtype());
  Tensor x;
  Tensor rank = new_empty(A, {0}, DType::Int64);
  Tensor values = new_empty(A, {0}, real_type);
  bool gives_residuals = method != "gelsy" && A.size(-2) > A.size(-1);
  if (method == "gels" && !rcond) {
    x = full_rank_least_squares(A, b);
  } else {
    const auto [u, s, vh] = _svd(detach(A), true, false);
    const Operand rtol = !rcond ? Operand() : *rcond < 0 ? epsilon(A.dtype()) : *rcond;
    const Tensor kept = significant(s, A, {}, rtol);
    const Tensor scales = reciprocals(s, kept);
    // Applying the factors one by one leaves a smaller residual than applying their product.
    x = times(adjoint(vh), as_columns(scales) * times(adjoint(u), detach(b)));
    if (may_be_differentiated(A) || may_be_differentiated(b)) {
      const Tensor same = times(pseudoinverse(A, u, scales, vh), b);
      x = x + (same - detach(same));
    }
    const Shape batch = broadcast_shapes(batch_shape(A), batch_shape(b));
    if (method != "gels") rank = contiguous(expand(sum(kept, {-1}), batch));
    if (gives_values) values = contiguous(expand(s, with_batch(batch, s.size(-1))));
    gives_residuals = gives_residuals && (!gives_values || all(kept).item().to<bool>());
  }
  Tensor residuals = new_empty(A, {0}, real_type);
  if (gives_residuals) {
    const Tensor misses = times(A, x) - b;
    residuals = sum(real(conj(misses) * misses), {-2});
  }
  return {vectors ? squeeze(x, {-1}) : x, residuals, rank, values};
}

}  // namespace sampan::op
