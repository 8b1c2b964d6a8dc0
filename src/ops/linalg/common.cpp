#include "ops/linalg/common.h"

#include <limits>
#include <utility>

#include "schema/matrix.h"

namespace sampan::op::linalg {

void require_stack(const Tensor& tensor, std::string_view name) {
  SAMPAN_CHECK(
      tensor.dim() >= 2, RuntimeError,
      "{} must have at least 2 dimensions, a matrix or a batch of them, but its shape is {}", name,
      tensor.shape());
}

void require_matrices(const Tensor& tensor, std::string_view name) {
  require_stack(tensor, name);
  SAMPAN_CHECK(is_inexact(tensor.dtype()) && !is_half(tensor.dtype()), RuntimeError,
               "{} must be float32, float64 or complex, but it is {}{}; convert it with .float()",
               name, tensor.dtype(),
               is_half(tensor.dtype()) ? ", which is too imprecise to factor or invert" : "");
}

void require_square(const Tensor& tensor, std::string_view name) {
  require_matrices(tensor, name);
  SAMPAN_CHECK(tensor.size(-2) == tensor.size(-1), RuntimeError,
               "{} must be square in its last two dimensions, but its shape is {}", name,
               tensor.shape());
}

void require_system(const Tensor& a, const Tensor& b, bool left) {
  require_stack(b, "the right-hand side");
  SAMPAN_CHECK(
      a.dtype() == b.dtype(), RuntimeError,
      "the matrix and the right-hand side must have the same dtype, but they are {} and {}",
      a.dtype(), b.dtype());
  const int64_t dim = left ? -2 : -1;
  SAMPAN_CHECK(a.size(dim) == b.size(dim), RuntimeError,
               "in {} = B, A of shape {} and B of shape {} must have the same number of {}",
               left ? "A X" : "X A", a.shape(), b.shape(), left ? "rows" : "columns");
  broadcast_shapes(batch_shape(a), batch_shape(b));
}

bool holds_vectors(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || b.shape() == a.shape().drop_last(1);
}

Shape with_batch(ShapeRef batch, ShapeRef sizes) {
  Shape shape = batch;
  shape.append(sizes);
  return shape;
}

Layout by_columns(ShapeRef batch, SymInt rows, SymInt columns, DType dtype) {
  Layout layout(with_batch(batch, {columns, rows}), dtype);
  std::swap(layout.shape[batch.size()], layout.shape.back());
  std::swap(layout.strides[batch.size()], layout.strides.back());
  return layout;
}

double epsilon(DType dtype) {
  return real_dtype(dtype) == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                             : std::numeric_limits<float>::epsilon();
}

Tensor times(const Tensor& a, const Tensor& b) { return _matmul(a, b, {}, false, false); }

Tensor identity_like(const Tensor& like) {
  return eye(like.size(-2), like.size(-1), like.dtype(), like.device());
}

Tensor diagonal_mask(SymInt n, Device device) { return eye(n, n, DType::Bool, device); }

Tensor diagonal_matrices(const Tensor& vectors) {
  return where(diagonal_mask(vectors.size(-1), vectors.device()), as_rows(vectors), 0);
}

Tensor mirror_lower(const Tensor& matrices) {
  const Tensor below = tril(matrices, -1);
  return where(diagonal_mask(matrices.size(-1), matrices.device()), real(matrices),
               below + adjoint(below));
}

Tensor largest(const Tensor& values) {
  return values.size(-1) == 0 ? sum(values, {-1}) : amax(values, {-1});
}

Tensor solve_left(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  return _solve_triangular(a, b, upper, unit, false);
}

Tensor solve_right(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  return transposed(solve_left(transposed(a), transposed(b), !upper, unit));
}

}  // namespace sampan::op::linalg
