// Norms, powers and products.
#include <cmath>
#include <vector>

#include "ops/linalg/common.h"
#include "sampan/ops/matrix.h"

namespace sampan::op {

using namespace linalg;

namespace {

/// `measure` of the matrices that lie along `dims`, which it gets as the last two dimensions.
template <class Measure>
Tensor measure_matrices(const Tensor& a, IntRef dims, bool keepdim, std::optional<DType> dtype,
                        const Measure& measure) {
  require_stack(a);
  const DType wanted = dtype.value_or(a.dtype());
  SAMPAN_CHECK(is_inexact(a.dtype()), RuntimeError,
               "the input must have a floating-point or complex dtype, but it is {}", a.dtype());
  SAMPAN_CHECK(promote_types(a.dtype(), wanted) == wanted, RuntimeError,
               "dtype {} cannot hold the input's {}", wanted, a.dtype());
  SAMPAN_CHECK(dims.size() == 2 && wrap_dim(dims[0], a.dim()) != wrap_dim(dims[1], a.dim()),
               RuntimeError, "dim must name two different dimensions, but it is {}", dims);
  const Tensor matrices = movedim(widen(to(a, wanted)), dims, {-2, -1});
  const Tensor result = to(measure(matrices), real_dtype(wanted));
  return keepdim ? movedim(as_columns(as_columns(result)), {-2, -1}, dims) : result;
}

/// The dimensions that norm() measures: one for vectors, two for matrices.
Ints norm_dims(const Tensor& a, IntRef dims) {
  if (dims.empty()) {
    SAMPAN_CHECK(a.dim() == 1 || a.dim() == 2, RuntimeError,
                 "with ord but no dim, the input must be a vector or a matrix, but its shape is {}",
                 a.shape());
    return a.dim() == 1 ? Ints{0} : Ints{0, 1};
  }
  SAMPAN_CHECK(dims.size() <= 2, RuntimeError, "dim must name one or two dimensions, but it is {}",
               dims);
  return dims;
}

template <class Order>
Tensor condition_by_inverse(const Tensor& a, Order order) {
  const auto [inverse, info] = linalg_inv_ex(a);
  return where(ne(info, 0), INFINITY,
               linalg_matrix_norm(a, order) * linalg_matrix_norm(inverse, order));
}

/// Finds the cheapest order of a chain of products by trying every last product of every run.
class Chain {
 public:
  explicit Chain(Span<Tensor> matrices)
      : matrices_(matrices), plans_(matrices.size() * matrices.size()) {
    for (size_t length = 1; length < matrices.size(); ++length) {
      for (size_t first = 0, last = length; last < matrices.size(); ++first, ++last) {
        for (size_t cut = first; cut < last; ++cut) {
          const SymInt cost =
              plan(first, cut).cost + plan(cut + 1, last).cost +
              matrices[first].size(0) * matrices[cut].size(1) * matrices[last].size(1);
          if (cut == first || cost < plan(first, last).cost) plan(first, last) = {cost, cut};
        }
      }
    }
  }

  Tensor multiply(size_t first, size_t last) {
    if (first == last) return matrices_[first];
    const size_t cut = plan(first, last).cut;
    return mm(multiply(first, cut), multiply(cut + 1, last));
  }

 private:
  struct Plan {
    SymInt cost;
    size_t cut = 0;
  };
  Plan& plan(size_t first, size_t last) { return plans_[first * matrices_.size() + last]; }

  Span<Tensor> matrices_;
  std::vector<Plan> plans_;
};

}  // namespace

Layouts RawMatrixExp::infer() const {
  require_square(matrix);
  return {Layout(matrix.shape(), matrix.dtype())};
}

// The derivative of exp at A along E is the upper right block of exp([[A, E], [0, A]]).
Grads RawMatrixExp::derivative(const Backward& b) const {
  const SymInt n = matrix.size(-1);
  const Tensor a = transposed(matrix);
  // A large E would cause squarings that A does not need.
  const Tensor peak = as_columns(as_columns(largest(largest(abs(detach(b.grad()))))));
  const Tensor scale = where(gt(peak, 1), peak, 1);
  const Tensor both = cat({cat({a, b.grad() / scale}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return {narrow(narrow(_matrix_exp(both), -2, 0, n), -1, n, n) * scale};
}

Tensor MatrixExp::composite() const { return to(_matrix_exp(widen(A)), A.dtype()); }

Tensor MatrixPower::composite() const {
  require_stack(A);
  SAMPAN_CHECK(A.size(-2) == A.size(-1), RuntimeError,
               "the input must be square in its last two dimensions, but its shape is {}",
               A.shape());
  // Selecting gives A its zero gradient.
  if (n == 0) return where(new_zeros(A, {}, DType::Bool), A, identity_like(A));
  if (n == 1) return clone(A);
  Tensor square = n < 0 ? linalg_inv(A) : A;
  Tensor result;
  for (uint64_t bits = n < 0 ? -static_cast<uint64_t>(n) : n;; square = times(square, square)) {
    if ((bits & 1) != 0) result = result.defined() ? times(result, square) : square;
    bits >>= 1;
    if (bits == 0) return result;
  }
}

Tensor LinalgVectorNorm::composite() const { return norm(x, ord, dim, keepdim, dtype); }

Tensor LinalgMatrixNorm::composite() const {
  const double size = std::abs(ord);
  SAMPAN_CHECK(
      size == 1 || size == 2 || std::isinf(size), RuntimeError,
      "the ord of a matrix norm must be 1, 2, inf, their negatives, 'fro' or 'nuc', but it "
      "is {}",
      ord);
  return measure_matrices(A, dim, keepdim, dtype, [&](const Tensor& m) {
    const Tensor values = size == 2 ? linalg_svdvals(m) : sum(abs(m), {size == 1 ? -2 : -1});
    return ord > 0 ? largest(values) : amin(values, {-1});
  });
}

Tensor LinalgMatrixNormNamed::composite() const {
  SAMPAN_CHECK(ord == "fro" || ord == "nuc", RuntimeError,
               "ord must be a number, 'fro' or 'nuc', but it is '{}'", ord);
  return measure_matrices(A, dim, keepdim, dtype, [&](const Tensor& m) {
    return ord == "fro" ? norm(m, 2.0, {-2, -1}) : sum(linalg_svdvals(m), {-1});
  });
}

Tensor LinalgNorm::composite() const {
  const Ints dims = ord || !dim.empty() ? norm_dims(A, dim) : Ints();
  if (ord && dims.size() == 2) return linalg_matrix_norm(A, *ord, dims, keepdim, dtype);
  return norm(A, ord, dims, keepdim, dtype);
}

Tensor LinalgNormNamed::composite() const {
  return linalg_matrix_norm(A, ord, norm_dims(A, dim), keepdim, dtype);
}

Tensor LinalgCond::composite() const {
  if (std::abs(p.value_or(2)) != 2) return condition_by_inverse(A, *p);
  const Tensor values = linalg_svdvals(A);
  if (values.size(-1) == 0) return sum(values, {-1});
  const Tensor high = select(values, -1, 0);
  const Tensor low = select(values, -1, -1);
  return p == -2.0 ? where(eq(high, 0), 0, low / high) : where(eq(high, 0), INFINITY, high / low);
}

Tensor LinalgCondNamed::composite() const {
  if (p != "nuc") return condition_by_inverse(A, p);
  require_square(A);
  const Tensor values = linalg_svdvals(A);
  return where(eq(count_nonzero(values, {-1}), values.size(-1)),
               sum(values, {-1}) * sum(1 / values, {-1}), INFINITY);
}

Tensor LinalgMultiDot::composite() const {
  SAMPAN_CHECK(tensors.size() >= 2, RuntimeError, "expected at least 2 tensors, but got {}",
               tensors.size());
  Tensors matrices = tensors;
  if (tensors.front().dim() == 1) matrices.front() = as_rows(tensors.front());
  if (tensors.back().dim() == 1) matrices.back() = as_columns(tensors.back());
  for (size_t i = 0; i < matrices.size(); ++i) {
    SAMPAN_CHECK(matrices[i].dim() == 2, RuntimeError,
                 "tensor {} must be a matrix, or a vector if first or last, but its shape is {}", i,
                 tensors[i].shape());
    SAMPAN_CHECK(i == 0 || matrices[i - 1].size(1) == matrices[i].size(0), RuntimeError,
                 "tensors {} and {}, of shapes {} and {}, cannot be multiplied", i - 1, i,
                 tensors[i - 1].shape(), tensors[i].shape());
  }
  Tensor result = Chain(matrices).multiply(0, matrices.size() - 1);
  if (tensors.back().dim() == 1) result = squeeze(result, {1});
  return tensors.front().dim() == 1 ? squeeze(result, {0}) : result;
}

Tensor LinalgCross::composite() const {
  SAMPAN_CHECK(input.dim() == other.dim() && input.size(dim) == 3 && other.size(dim) == 3,
               RuntimeError,
               "both tensors must have the same number of dimensions, and size 3 in dimension {}, "
               "but their shapes are {} and {}",
               dim, input.shape(), other.shape());
  SAMPAN_CHECK(input.dtype() == other.dtype(), RuntimeError,
               "both tensors must have the same dtype, but they are {} and {}", input.dtype(),
               other.dtype());
  const Tensors a = unbind(widen(input), dim);
  const Tensors b = unbind(widen(other), dim);
  const auto area = [&](size_t i, size_t j) { return a[i] * b[j] - a[j] * b[i]; };
  return to(stack({area(1, 2), area(2, 0), area(0, 1)}, dim), input.dtype());
}

Tensor Cross::composite() const {
  if (dim) return linalg_cross(input, other, *dim);
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (input.size(d) == 3) return linalg_cross(input, other, d);
  }
  SAMPAN_FAIL(RuntimeError, "no dimension has size 3 in the shape {}", input.shape());
}

Tensor LinalgVecdot::composite() const {
  SAMPAN_CHECK(x.dtype() == y.dtype() && is_inexact(x.dtype()), RuntimeError,
               "x and y must have one floating-point or complex dtype, but they are {} and {}",
               x.dtype(), y.dtype());
  return to(sum(conj(widen(x)) * widen(y), {dim}), x.dtype());
}

Tensor LinalgVander::composite() const {
  const Tensor values = x.dim() == 0 ? unsqueeze(x, 0) : x;
  const SymInt count = N.value_or(values.size(-1));
  SAMPAN_CHECK(count >= 0, RuntimeError, "N cannot be negative, but it is {}", count);
  const Tensor is_first = eq(arange(count, DType::Int64, x.device()), 0);
  return cumprod(where(is_first, true, as_columns(values)), -1);
}

Tensor LinalgDiagonal::composite() const { return diagonal(A, offset, dim1, dim2); }

}  // namespace sampan::op
