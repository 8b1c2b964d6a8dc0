#include "schema/matrix.h"

#include "ops/batch.h"
#include "ops/rules.h"

namespace sampan::op {
namespace {

void require_rank(const Tensor& tensor, int64_t rank, std::string_view argument) {
  SAMPAN_CHECK(tensor.dim() == rank, RuntimeError, "{} must be {}-dimensional, but has shape {}",
               argument, rank, tensor.shape());
}

void require_same_dtype(const Tensor& a, const Tensor& b) {
  SAMPAN_CHECK(a.dtype() == b.dtype(), RuntimeError,
               "the operands must have the same dtype, but they are {} and {}; convert one with "
               ".to()",
               a.dtype(), b.dtype());
}

void require_multipliable(const Tensor& left, int64_t left_dim, const Tensor& right,
                          int64_t right_dim) {
  SAMPAN_CHECK(left.size(left_dim) == right.size(right_dim), RuntimeError,
               "shapes {} and {} cannot be multiplied: their inner sizes are {} and {}",
               left.shape(), right.shape(), left.size(left_dim), right.size(right_dim));
}

void require_equal_batches(const Tensor& left, std::string_view left_name, const Tensor& right,
                           std::string_view right_name) {
  require_rank(left, 3, left_name);
  require_rank(right, 3, right_name);
  SAMPAN_CHECK(left.size(0) == right.size(0), RuntimeError,
               "{} of shape {} and {} of shape {} must hold the same number of matrices", left_name,
               left.shape(), right_name, right.shape());
}

Tensor transposed_if(bool condition, const Tensor& matrices) {
  return condition ? transpose(matrices, -1, -2) : matrices;
}

// A gradient comes out row-major. For a transposed view, as in `x @ weight.T`, handing over the
// original instead gives the weight a gradient in its own layout, with no copy.
bool is_transposed_parameter(const Tensor& t) {
  return t.requires_grad() && t.stride(-2).same_as(1) && !t.stride(-1).same_as(1);
}

Tensor multiply(const Tensor& left, const Tensor& right, const Tensor& addend = {}) {
  require_multipliable(left, -1, right, -2);
  const bool flip_left = is_transposed_parameter(left);
  const bool flip_right = is_transposed_parameter(right);
  return _matmul(transposed_if(flip_left, left), transposed_if(flip_right, right), addend,
                 flip_left, flip_right);
}

// The gradient of an operand of the given rank. For one matrix shared by a whole batch, the batch
// joins the inner dimension: one long product instead of many and their sum.
Tensor gradient(size_t rank, const Tensor& x, const Tensor& y, bool transpose_x, bool transpose_y) {
  if (rank > 2 || x.dim() == 2) return _matmul(x, y, {}, transpose_x, transpose_y);
  return _matmul(flatten(transposed_if(!transpose_x, x), 0, -2),
                 flatten(transposed_if(transpose_y, y), 0, -2), {}, true, false);
}

Tensor scaled_sum(const Tensor& input, const Tensor& left, const Tensor& right, Scalar beta,
                  Scalar alpha) {
  const auto is = [](Scalar s, double value) {
    return s.to_complex().real == value && s.to_complex().imag == 0;
  };
  if (is(beta, 1) && is(alpha, 1)) return multiply(left, right, input);
  require_same_dtype(left, right);
  require_same_dtype(left, input);
  for (const Scalar factor : {beta, alpha}) {
    if (factor.is_complex()) factor.check_fits(input.dtype());
  }
  SAMPAN_CHECK(is_inexact(input.dtype()) || !(beta.is_floating() || alpha.is_floating()),
               RuntimeError, "beta and alpha must be integers for {} operands, but are {} and {}",
               input.dtype(), beta, alpha);
  const Tensor term = widen(input);
  // Selecting, unlike multiplying by zero, drops a NaN; and input still gets its zero gradient.
  const Tensor addend =
      is(beta, 0) ? masked_fill(term, new_ones(term, {}, DType::Bool), 0) : term * beta;
  const Tensor scaled = multiply(widen(left), widen(right)) * alpha;
  SAMPAN_CHECK(broadcasts_to(input.shape(), scaled.shape()), RuntimeError,
               "cannot add a term of shape {} to a product of shape {}", input.shape(),
               scaled.shape());
  return to(scaled + addend, input.dtype());
}

}  // namespace

Layouts RawMatmul::infer() const {
  SAMPAN_CHECK(left.dim() >= 2 && right.dim() >= 2, RuntimeError,
               "expected matrices, but got shapes {} and {}", left.shape(), right.shape());
  require_multipliable(left, transpose_left ? -2 : -1, right, transpose_right ? -1 : -2);
  require_same_dtype(left, right);
  SAMPAN_CHECK(left.dtype() != DType::Bool, NotImplementedError,
               "bool matrices cannot be multiplied; convert them to a numeric dtype");
  Shape shape = broadcast_shapes(left.shape().drop_last(2), right.shape().drop_last(2));
  shape.append({left.size(transpose_left ? -1 : -2), right.size(transpose_right ? -2 : -1)});
  if (addend.defined()) {
    require_same_dtype(left, addend);
    SAMPAN_CHECK(broadcasts_to(addend.shape(), shape), RuntimeError,
                 "cannot add a term of shape {} to a product of shape {}", addend.shape(), shape);
  }
  return {{shape, left.dtype()}};
}

Grads RawMatmul::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  Grads grads = {{}, {}, b.needs(addend) ? grad : Tensor()};
  if (b.needs(left)) {
    const size_t rank = b.shape(left).size();
    grads[0] = transpose_left ? gradient(rank, right, grad, transpose_right, true)
                              : gradient(rank, grad, right, false, !transpose_right);
  }
  if (b.needs(right)) {
    const size_t rank = b.shape(right).size();
    grads[1] = transpose_right ? gradient(rank, grad, left, true, transpose_left)
                               : gradient(rank, left, grad, !transpose_left, false);
  }
  return grads;
}

Tensor Matmul::composite() const {
  SAMPAN_CHECK(input.dim() > 0 && other.dim() > 0, RuntimeError,
               "both operands need at least one dimension, but their shapes are {} and {}",
               input.shape(), other.shape());
  require_multipliable(input, -1, other, other.dim() == 1 ? -1 : -2);
  Tensor result = multiply(input.dim() == 1 ? unsqueeze(input, 0) : input,
                           other.dim() == 1 ? unsqueeze(other, 1) : other);
  if (input.dim() == 1) result = squeeze(result, {-2});
  return other.dim() == 1 ? squeeze(result, {-1}) : result;
}

Tensor Mm::composite() const {
  require_rank(input, 2, "input");
  require_rank(mat2, 2, "mat2");
  return multiply(input, mat2);
}

Tensor Bmm::composite() const {
  require_equal_batches(input, "input", mat2, "mat2");
  return multiply(input, mat2);
}

Tensor Mv::composite() const {
  require_rank(input, 2, "input");
  require_rank(vec, 1, "vec");
  return matmul(input, vec);
}

Tensor Dot::composite() const {
  require_rank(input, 1, "input");
  require_rank(tensor, 1, "tensor");
  return matmul(input, tensor);
}

Tensor Outer::composite() const {
  require_rank(input, 1, "input");
  require_rank(vec2, 1, "vec2");
  return unsqueeze(input, 1) * vec2;
}

Tensor Addmm::composite() const {
  require_rank(mat1, 2, "mat1");
  require_rank(mat2, 2, "mat2");
  return scaled_sum(input, mat1, mat2, beta, alpha);
}

Tensor Baddbmm::composite() const {
  require_equal_batches(batch1, "batch1", batch2, "batch2");
  return scaled_sum(input, batch1, batch2, beta, alpha);
}

Tensor Linear::composite() const {
  SAMPAN_CHECK(input.dim() > 0 && (weight.dim() == 1 || weight.dim() == 2), RuntimeError,
               "expected input of shape (..., in_features) and weight of shape (out_features, "
               "in_features), but got {} and {}",
               input.shape(), weight.shape());
  SAMPAN_CHECK(input.size(-1) == weight.size(-1), RuntimeError,
               "input of shape {} has {} features, but weight of shape {} expects {}; weight is "
               "laid out as (out_features, in_features)",
               input.shape(), input.size(-1), weight.shape(), weight.size(-1));
  if (weight.dim() == 1) {
    const Tensor column = bias.defined() ? unsqueeze(bias, -1) : bias;
    return squeeze(linear(input, unsqueeze(weight, 0), column), {-1});
  }
  if (input.dim() == 1) return squeeze(linear(unsqueeze(input, 0), weight, bias), {0});
  return _matmul(input, weight, bias, false, true);
}

Tensors RawMatmul::batched(const Batch& batch) const {
  const int64_t rank = std::max(batch.rank(left), batch.rank(right));
  const Tensor first = batch.aligned(left, rank);
  const Tensor second = batch.aligned(right, rank);
  if (!batch.has(left) && !batch.has(right)) {
    return {_matmul(first, second, {}, transpose_left, transpose_right) +
            batch.aligned(addend, rank)};
  }
  return {_matmul(first, second, batch.aligned(addend, rank), transpose_left, transpose_right)};
}

}  // namespace sampan::op
