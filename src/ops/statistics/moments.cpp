// Means, covariances, differences, integrals and simple distributions.
#include <numbers>

#include "ops/extremes.h"
#include "ops/inexact.h"
#include "sampan/ops/arrangement.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/elementary.h"
#include "sampan/ops/matrix.h"
#include "sampan/ops/random.h"
#include "sampan/ops/reduction.h"
#include "schema/check.h"
#include "schema/statistics.h"

namespace sampan::op {
namespace {

template <class Args>
Tensor scan_in_place(const Args& a, Tensor (*scan)(const Tensor&, int64_t, std::optional<DType>)) {
  SAMPAN_CHECK(a.dtype.value_or(a.input.dtype()) == a.input.dtype(), RuntimeError,
               "dtype must be the tensor's own, {}", a.input.dtype());
  return copy_(a.input, scan(clone(a.input), a.dim, a.input.dtype()));
}

/// One weight per observation, in the dtype of `unit`, which stands in if none are given.
Tensor column_weights(const Tensor& given, const Tensor& unit, std::string_view name) {
  if (!given.defined()) return unit;
  SAMPAN_CHECK(given.shape() == unit.shape(), RuntimeError, "{} must have shape {}, but it has {}",
               name, unit.shape(), given.shape());
  return _in_range(contiguous(to(given, unit.dtype())), 0, extreme(unit.dtype(), true), name);
}

template <class Args>
Tensor trapezoids(const Args& a) {
  SAMPAN_CHECK(!a.x.defined() || !a.dx, TypeError, "give x or dx, not both");
  const Tensor y = widen(to(a.y, inexact_type({a.y, a.x})));
  const Tensor heights = (slice(y, a.dim, 1) + slice(y, a.dim, 0, -1)) / 2;
  if (!a.x.defined()) return heights * a.dx.value_or(1);
  const int64_t from_end = wrap_dim(a.dim, y.dim()) - y.dim();
  Tensor x = to(a.x, y.dtype());
  for (int64_t d = -1; a.x.dim() == 1 && d > from_end; --d) x = unsqueeze(x, -1);
  SAMPAN_CHECK(x.size(from_end) == y.size(a.dim), RuntimeError,
               "y has {} points along dim {}, but x has {}", y.size(a.dim), a.dim,
               x.size(from_end));
  return heights * diff(x, 1, from_end);
}

Tensor uniform_like(const Tensor& input, const Generator& generator) {
  return rand(input.shape(), generator, DType::Float64, input.device());
}

}  // namespace

Tensor CumsumInPlace::composite() const { return scan_in_place(*this, cumsum); }
Tensor CumprodInPlace::composite() const { return scan_in_place(*this, cumprod); }

Tensor Nanmean::composite() const {
  const Tensor x = to(input, dtype.value_or(input.dtype()));
  require_floating(x);
  return to(nansum(widen(x), dim, keepdim) / sum(eq(x, x), dim, keepdim), x.dtype());
}

std::array<Tensor, 2> StdMeanAll::composite() const { return std_mean(input, {}, unbiased); }

std::array<Tensor, 2> StdMean::composite() const {
  return {sampan::std(input, dim, unbiased, keepdim, correction), mean(input, dim, keepdim)};
}

Tensor Cov::composite() const {
  SAMPAN_CHECK(input.dim() <= 2, RuntimeError, "expected a matrix at most, but the shape is {}",
               input.shape());
  SAMPAN_CHECK(!fweights.defined() || is_integer(fweights.dtype()), RuntimeError,
               "fweights must be integers, but they are {}", fweights.dtype());
  const auto f = [&](const Tensor& x) {
    const Tensor unit = new_ones(x, x.size(1), real_dtype(x.dtype()));
    const Tensor importance = column_weights(aweights, unit, "aweights");
    const Tensor weights = column_weights(fweights, unit, "fweights") * importance;
    const Tensor total = sum(weights);
    const Tensor gaps = x - sum(x * weights, {1}, true) / total;
    const Tensor freedom = total - sum(weights * importance) / total * correction;
    return squeeze(mm(gaps * weights, adjoint(gaps)) / maximum(freedom, 0));
  };
  return rounding_once(f, atleast_2d(input));
}

Tensor Corrcoef::composite() const {
  const auto f = [](const Tensor& x) {
    const Tensor c = cov(x);
    if (c.dim() == 0) return c / c;  // NOLINT(misc-redundant-expression): NaN if it is constant
    const Tensor spread = sqrt(real(diagonal(c)));
    const Tensor r = c / spread / unsqueeze(spread, 1);
    if (!is_complex(r.dtype())) return clamp(r, -1, 1);
    return complex(clamp(real(r), -1, 1), clamp(imag(r), -1, 1));
  };
  return rounding_once(f, input);
}

Tensor Diff::composite() const {
  SAMPAN_CHECK(input.dim() > 0 && n >= 0, RuntimeError,
               "expected dimensions and n of at least 0, but got shape {} and {}", input.shape(),
               n);
  wrap_dim(dim, input.dim());
  if (n == 0) return clone(input);
  Tensors parts;
  for (const Tensor& part : {prepend, input, append}) {
    if (part.defined()) parts.push_back(part);
  }
  Tensor x = parts.size() == 1 ? input : cat(parts, dim);
  for (int64_t i = 0; i < n && (i == 0 || x.size(dim) != 0); ++i) {
    const Tensor next = slice(x, dim, 1);
    x = x.dtype() == DType::Bool ? ne(next, slice(x, dim, 0, -1)) : next - slice(x, dim, 0, -1);
  }
  return x;
}

Tensor RawGradient::composite() const {
  SAMPAN_CHECK(edge_order == 1 || edge_order == 2, RuntimeError,
               "edge_order must be 1 or 2, but it is {}", edge_order);
  const SymInt n = input.size(dim);
  SAMPAN_CHECK(n > edge_order, RuntimeError, "dimension {} needs over {} elements, but has {}", dim,
               edge_order, n);
  SAMPAN_CHECK(spacing.dim() == 0 || spacing.shape() == ShapeRef(n), RuntimeError,
               "expected a step or {} coordinates, but got shape {}", n, spacing.shape());
  const auto f = [&](const Tensor& y, const Tensor& x) {
    const Tensor steps = x.dim() == 0 ? expand(to(x, y.device()), n - 1) : diff(x);
    const Tensor slopes = diff(transpose(y, dim, -1)) / steps;
    const Tensor before = slice(steps, 0, 0, -1);
    // Half the second derivative of the parabola through each three points.
    const Tensor bend = diff(slopes) / (before + slice(steps, 0, 1));
    const auto end = [&](int64_t at, int side) {
      const Tensor slope = narrow(slopes, -1, at, 1);
      return edge_order == 1 ? slope
                             : add(slope, narrow(bend, -1, at, 1) * select(steps, 0, at), side);
    };
    const Tensor inner = slice(slopes, -1, 0, -1) + bend * before;
    return transpose(cat({end(0, -1), inner, end(-1, 1)}, -1), dim, -1);
  };
  return rounding_once(f, input, spacing);
}

Tensor Trapezoid::composite() const {
  const int64_t from_end = wrap_dim(dim, y.dim()) - y.dim();
  return to(sum(trapezoids(*this), from_end), inexact_type({y, x}));
}

Tensor CumulativeTrapezoid::composite() const {
  const int64_t from_end = wrap_dim(dim, y.dim()) - y.dim();
  return to(cumsum(trapezoids(*this), from_end), inexact_type({y, x}));
}

Tensor CauchyInPlace::composite() const {
  require_floating(input);
  SAMPAN_CHECK(sigma > 0, RuntimeError, "sigma must be positive, but it is {}", sigma);
  const Tensor angle = (uniform_like(input, generator) - 0.5) * std::numbers::pi;
  return copy_(input, tan(to(angle, compute_dtype(input.dtype()))) * sigma + median);
}

Tensor LogNormalInPlace::composite() const {
  require_floating(input);
  SAMPAN_CHECK(std > 0, RuntimeError, "std must be positive, but it is {}", std);
  const Tensor z = randn(input.shape(), generator, compute_dtype(input.dtype()), input.device());
  return copy_(input, exp(z * std + mean));
}

Tensor GeometricInPlace::composite() const {
  SAMPAN_CHECK(p > 0 && p < 1, RuntimeError, "p must be between 0 and 1, but it is {}", p);
  const Tensor failures =
      log1p(-uniform_like(input, generator)) / log1p(to(Tensor::number(-p), DType::Float64));
  // A count that the dtype cannot hold must not wrap round.
  const double most = extreme(input.dtype(), true).to<double>();
  return copy_(input, minimum(floor(failures) + 1, input.dtype() == DType::Int64 ? 0x1p62 : most));
}

}  // namespace sampan::op
