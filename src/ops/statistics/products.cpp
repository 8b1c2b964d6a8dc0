// Products and distances of whole rows, in terms of the matrix product and the norm.
#include <algorithm>

#include "ops/inexact.h"
#include "sampan/ops/index.h"
#include "sampan/ops/matrix.h"
#include "sampan/ops/reduction.h"
#include "schema/statistics.h"

namespace sampan::op {
namespace {

void require_ranks(const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  SAMPAN_CHECK(a.dim() == a_rank && b.dim() == b_rank, RuntimeError,
               "expected factors of {} and {} dimensions, but their shapes are {} and {}", a_rank,
               b_rank, a.shape(), b.shape());
}

/// `x` as a matrix whose columns run over `dims`. The sizes of the others are added to `kept`.
Tensor as_matrix(const Tensor& x, IntRef dims, Shape& kept) {
  const DimSet summed(dims, x.dim());
  Ints order;
  SymInt rows = 1;
  SymInt columns = 1;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (!dims.empty() && summed.contains(d)) continue;
    order.push_back(d);
    kept.push_back(x.size(d));
    rows *= x.size(d);
  }
  for (const int64_t d : dims) columns *= x.size(d);
  order.append(dims);
  return reshape(permute(x, order), {rows, columns});
}

Tensor distances_by_product(const Tensor& a, const Tensor& b) {
  const Tensor lengths = sum(square(a), {-1}, true) + unsqueeze(sum(square(b), {-1}), -2);
  const Tensor squares = add(lengths, matmul(a, transpose(b, -2, -1)), -2);
  const Tensor zero = le(squares, 0);
  return where(zero, 0, sqrt(where(zero, 1, squares)));
}

/// A few rows of `a` at a time, so that the differences never take much memory.
Tensor distances_directly(const Tensor& a, const Tensor& b, double p) {
  constexpr int64_t kElements = 1 << 20;
  const auto part = [&](const Tensor& rows) {
    return norm(unsqueeze(rows, -2) - unsqueeze(b, -3), p, {-1});
  };
  if (a.numel().is_symbolic() || b.numel().is_symbolic() || b.numel() == 0) return part(a);
  Tensors parts;
  for (const Tensor& rows : split(a, std::max<SymInt>(kElements / b.numel(), 1), -2)) {
    parts.push_back(part(rows));
  }
  return parts.size() == 1 ? parts[0] : cat(parts, -2);
}

}  // namespace

Tensor Dist::composite() const { return norm(input - other, p); }

Tensor Cdist::composite() const {
  require_floating(x1, "x1");
  SAMPAN_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1), RuntimeError,
               "expected matrices with rows of one length, but the shapes are {} and {}",
               x1.shape(), x2.shape());
  SAMPAN_CHECK(p >= 0, RuntimeError, "p cannot be negative, but it is {}", p);
  const bool if_large = compute_mode == "use_mm_for_euclid_dist_if_necessary";
  const bool always = compute_mode == "use_mm_for_euclid_dist";
  SAMPAN_CHECK(if_large || always || compute_mode == "donot_use_mm_for_euclid_dist", ValueError,
               "there is no compute_mode called '{}'", compute_mode);
  const bool multiplies =
      p == 2 && (always || (if_large && (x1.size(-2) > 25 || x2.size(-2) > 25)));
  const auto f = [&](const Tensor& a, const Tensor& b) {
    return multiplies ? distances_by_product(a, b) : distances_directly(a, b, p);
  };
  return rounding_once(f, x1, x2);
}

Tensor Renorm::composite() const {
  SAMPAN_CHECK(
      input.dim() > 1 && p > 0 && maxnorm >= 0, RuntimeError,
      "expected two dimensions or more, p above 0 and maxnorm of at least 0, but got shape "
      "{}, {} and {}",
      input.shape(), p, maxnorm);
  Ints others;
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (d != wrap_dim(dim, input.dim())) others.push_back(d);
  }
  const Tensor length = norm(widen(input), p, others, true);
  return to(input * where(gt(length, maxnorm), maxnorm / (length + 1e-7), 1), input.dtype());
}

Tensor Addbmm::composite() const {
  require_ranks(batch1, 3, batch2, 3);
  SAMPAN_CHECK(batch1.size(0) == batch2.size(0) && batch1.size(2) == batch2.size(1), RuntimeError,
               "batches of shapes {} and {} cannot be multiplied", batch1.shape(), batch2.shape());
  return addmm(input, flatten(transpose(batch1, 0, 1), 1), flatten(batch2, 0, 1), beta, alpha);
}

Tensor Addmv::composite() const {
  require_ranks(mat, 2, vec, 1);
  return squeeze(addmm(unsqueeze(input, -1), mat, unsqueeze(vec, 1), beta, alpha), IntRef{1});
}

Tensor Addr::composite() const {
  require_ranks(vec1, 1, vec2, 1);
  const DType dtype = result_type({input, vec1, vec2});
  if (dtype == DType::Bool) {
    SAMPAN_CHECK(
        category(beta.dtype()) <= Category::Integer && category(alpha.dtype()) <= Category::Integer,
        RuntimeError, "beta and alpha must be bool for bool operands, but are {} and {}", beta,
        alpha);
    const auto counted = [](const Tensor& t) { return to(t, DType::Int32); };
    return to(addr(counted(input), counted(vec1), counted(vec2), int{beta.to<bool>()},
                   int{alpha.to<bool>()}),
              dtype);
  }
  return addmm(to(input, dtype), unsqueeze(to(vec1, dtype), 1), unsqueeze(to(vec2, dtype), 0), beta,
               alpha);
}

Tensor Inner::composite() const {
  if (input.dim() == 0 || other.dim() == 0) return input * other;
  SAMPAN_CHECK(input.size(-1) == other.size(-1), RuntimeError,
               "the shapes {} and {} must end in one size", input.shape(), other.shape());
  return tensordot(input, other, {-1}, {-1});
}

Tensor Tensordot::composite() const {
  SAMPAN_CHECK(dims_self.size() == dims_other.size(), RuntimeError,
               "the dimensions {} and {} do not pair up", dims_self, dims_other);
  Tensor a = input;
  Tensor b = other;
  for (size_t i = 0; i < dims_self.size(); ++i) {
    const SymInt m = a.size(dims_self[i]);
    const SymInt n = b.size(dims_other[i]);
    if (m == n) continue;
    SAMPAN_CHECK(m == 1 || n == 1, RuntimeError,
                 "dimension {} of shape {} does not match dimension {} of shape {}", dims_self[i],
                 input.shape(), dims_other[i], other.shape());
    Tensor& longer = m == 1 ? b : a;
    longer = sum(longer, m == 1 ? dims_other[i] : dims_self[i], true, longer.dtype());
  }
  Shape shape;
  const Tensor left = as_matrix(a, dims_self, shape);
  const Tensor right = as_matrix(b, dims_other, shape);
  return view(mm(left, t(right)), shape);
}

Tensor Kron::composite() const {
  Shape outer;
  Shape inner;
  Shape merged;
  for (int64_t d = -std::max(input.dim(), other.dim()); d < 0; ++d) {
    const SymInt m = -d > input.dim() ? 1 : input.size(d);
    const SymInt n = -d > other.dim() ? 1 : other.size(d);
    outer.append(Shape{m, 1});
    inner.append(Shape{1, n});
    merged.push_back(m * n);
  }
  return reshape(reshape(input, outer) * reshape(other, inner), merged);
}

Tensor Vander::composite() const {
  SAMPAN_CHECK(x.dim() == 1 && N.value_or(0) >= 0, RuntimeError,
               "expected a vector and N of at least 0, but got shape {} and {}", x.shape(),
               N.value_or(0));
  const Tensor first = eq(arange(N.value_or(x.numel()), DType::Int64, x.device()), 0);
  const Tensor powers = cumprod(where(first, 1, unsqueeze(x, 1)), 1);
  return increasing ? powers : flip(powers, {1});
}

}  // namespace sampan::op
