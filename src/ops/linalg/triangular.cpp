// Cholesky's factorization, and systems with triangular matrices.
#include "ops/linalg/common.h"

namespace sampan::op {

using namespace linalg;

namespace {

Tensor solve_checked(const Tensor& a, const Tensor& b, bool upper, bool unit = false) {
  return solve_batch(a, b,
                     [&](const Tensor& x) { return _solve_triangular(a, x, upper, unit, true); });
}

}  // namespace

Layouts RawCholesky::infer() const {
  require_square(matrix);
  return {Layout(matrix.shape(), matrix.dtype()), Layout(batch_shape(matrix), DType::Int32)};
}

// The gradient is Hermitian: that for a matrix which stays Hermitian as it changes.
Grads RawCholesky::derivative(const Backward& b) const {
  const Tensor& l = b.result();
  const Tensor u = adjoint(l);
  const Tensor middle = mirror_lower(times(u, tril(b.grad()))) * 0.5;
  return {solve_right(l, solve_left(u, middle, true), false)};
}

Layouts RawSolveTriangular::infer() const {
  require_square(matrix);
  require_system(matrix, right);
  const Shape batch = broadcast_shapes(batch_shape(matrix), batch_shape(right));
  return {Layout(with_batch(batch, right.shape().last(2)), matrix.dtype())};
}

Grads RawSolveTriangular::derivative(const Backward& b) const {
  const Tensor pulled = solve_left(transposed(matrix), b.grad(), !upper, unit);
  if (!b.needs(matrix)) return {{}, pulled};
  const Tensor whole = times(-pulled, transposed(b.result()));
  return {upper ? triu(whole, unit ? 1 : 0) : tril(whole, unit ? -1 : 0), pulled};
}

Layouts CholeskyInverse::infer() const {
  require_square(input);
  return {Layout(input.shape(), input.dtype())};
}

Tensor CholeskyInverse::composite() const {
  const Tensor w = solve_checked(upper ? adjoint(input) : input, identity_like(input), false);
  const Tensor y = times(adjoint(w), w);
  // Rounding leaves a complex product not quite Hermitian.
  return is_complex(y.dtype()) ? contiguous(mirror_lower(y)) : y;
}

Grads CholeskyInverse::derivative(const Backward& b) const {
  const Tensor& y = b.result();
  const Tensor s = times(times(y, -(b.grad() + adjoint(b.grad()))), y);
  return {upper ? triu(times(triu(input), s)) : tril(times(s, tril(input)))};
}

Tensor CholeskySolve::composite() const {
  require_square(input2, "the factor");
  require_system(input2, input);
  const Tensor other = adjoint(input2);
  return solve_checked(upper ? input2 : other, solve_checked(upper ? other : input2, input, false),
                       true);
}

std::array<Tensor, 2> LinalgCholeskyEx::composite() const {
  require_square(A);
  if (!upper) return _cholesky(A, check_errors);
  const auto [l, info] = _cholesky(transposed(A), check_errors);
  return {transposed(l), info};
}

Tensor LinalgCholesky::composite() const { return linalg_cholesky_ex(A, upper, true)[0]; }
Tensor Cholesky::composite() const { return linalg_cholesky(input, upper); }

Tensor LinalgSolveTriangular::composite() const {
  require_square(A, "A");
  require_system(A, B, left);
  if (left) return solve_checked(A, B, upper, unitriangular);
  return transposed(solve_checked(transposed(A), transposed(B), !upper, unitriangular));
}

}  // namespace sampan::op
