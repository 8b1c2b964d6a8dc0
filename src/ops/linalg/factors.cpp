#include "schema/factors.h"

#include "ops/linalg/common.h"
#include "sampan/ops/elementary.h"
#include "sampan/ops/random.h"

namespace sampan::op {

using namespace linalg;

std::array<Tensor, 2> TriangularSolve::composite() const {
  require_square(A, "A");
  const Tensor x = linalg_solve_triangular(transpose ? transposed(A) : A, b, upper != transpose,
                                           true, unitriangular);
  return {x, clone(expand(A, with_batch(batch_shape(x), A.shape().last(2))))};
}

std::array<Tensor, 2> Geqrf::composite() const {
  require_matrices(input);
  const Tensor packed = clone(detach(input), MemoryFormat::Contiguous);
  const SymInt steps = shorter_side(input);
  const Tensor scales = new_empty(input, with_batch(batch_shape(input), {1, steps}));
  for (int64_t j = 0; j < steps; ++j) {
    const Tensor column = narrow(slice(packed, -2, j), -1, j, 1);
    const Tensor rest = slice(slice(packed, -2, j), -1, j + 1);
    const Tensor head = narrow(column, -2, 0, 1);
    const Tensor tail = slice(column, -2, 1);
    const Tensor done = bitwise_and(eq(norm(tail, 1.0, {-2}, true), 0), isreal(head));
    const Tensor image = where(done, head, -copysign(norm(column, 2.0, {-2}, true), real(head)));
    const Tensor scale = where(done, 0, (image - head) / image);
    div_(tail, where(done, 1, head - image));
    fill_(head, 1);
    sub_(rest, conj(scale) * column * times(adjoint(column), rest));
    copy_(head, image);
    copy_(narrow(scales, -1, j, 1), scale);
  }
  return {packed, select(scales, -2, 0)};
}

Tensor Orgqr::composite() const { return linalg_householder_product(input, tau); }

Tensor Ormqr::composite() const {
  require_matrices(input);
  require_matrices(other, "other");
  const SymInt m = input.size(-2);
  const Tensor padding =
      new_zeros(input, with_batch(batch_shape(input), {m, m - shorter_side(input)}));
  const Tensor q = orgqr(cat({narrow(input, -1, 0, shorter_side(input)), padding}, -1), tau);
  const Tensor factor = transpose ? adjoint(q) : q;
  return left ? times(factor, other) : times(other, factor);
}

// Halko, Martinsson and Tropp, "Finding structure with randomness", algorithms 4.4 and 5.1.
std::array<Tensor, 3> SvdLowrank::composite() const {
  require_matrices(A, "A");
  SAMPAN_CHECK(q >= 0 && niter >= 0, ValueError,
               "q and niter cannot be negative, but are {} and {}", q, niter);
  const Tensor a = M.defined() ? A - M : A;
  const auto basis_of = [](const Tensor& x, const Tensor& y) { return linalg_qr(times(x, y))[0]; };
  Tensor basis =
      basis_of(a, randn({a.size(-1), std::min(q, shorter_side(a))}, {}, a.dtype(), a.device()));
  for (int64_t i = 0; i < niter; ++i) basis = basis_of(a, basis_of(adjoint(a), basis));
  const auto [u, s, vh] = linalg_svd(times(adjoint(basis), a), false);
  return {times(basis, u), s, adjoint(vh)};
}

std::array<Tensor, 3> PcaLowrank::composite() const {
  require_matrices(A, "A");
  SAMPAN_CHECK(q.value_or(0) <= shorter_side(A), ValueError, "q is {}, but the shape is only {}",
               q.value_or(0), A.shape());
  return svd_lowrank(A, q.value_or(6), niter, center ? mean(A, {-2}, true) : Tensor());
}

}  // namespace sampan::op
