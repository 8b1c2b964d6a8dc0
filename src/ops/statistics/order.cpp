// Statistics that depend on the order of the elements.
#include <limits>

#include "ops/along.h"
#include "ops/extremes.h"
#include "ops/inexact.h"
#include "sampan/ops/arrangement.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/index.h"
#include "sampan/ops/sorting.h"
#include "schema/check.h"
#include "schema/reduction.h"
#include "schema/selection.h"
#include "schema/sorting.h"
#include "schema/statistics.h"

namespace sampan::op {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::array<Tensor, 2> running(const Tensor& input, int64_t dim, bool largest) {
  const Tensor indices = _running_extreme(detach(input), dim, largest);
  return {gather(input, dim, indices), indices};
}

/// The element of each line along `dim`, and its position, that `choose` finds. It is given the
/// lines as the last dimension, and keeps that.
template <class Choose>
std::array<Tensor, 2> pick(const Tensor& input, int64_t dim, bool keepdim, Choose choose) {
  SAMPAN_CHECK(length_along(input.shape(), dim) != 0, IndexError,
               "the input of shape {} has no elements along dim {}", input.shape(), dim);
  const Tensor x = atleast_1d(input);
  const Tensor indices = transpose(choose(transpose(detach(x), dim, -1)), dim, -1);
  const Tensor values = gather(x, dim, indices);
  if (keepdim && input.dim() > 0) return {values, indices};
  return {squeeze(values, dim), squeeze(indices, dim)};
}

/// A sort puts NaN last, so this is also the position of the first.
Tensor count_numbers(const Tensor& lines) { return sum(eq(lines, lines), {-1}, true); }

std::array<Tensor, 2> middle(const Tensor& input, int64_t dim, bool keepdim, bool skips_nan) {
  return pick(input, dim, keepdim, [&](const Tensor& lines) {
    const Tensor count = count_numbers(lines);
    const Tensor half = floor_divide(maximum(count - 1, 0), 2);
    return gather(argsort(lines), -1,
                  skips_nan ? half : where(lt(count, lines.size(-1)), count, half));
  });
}

Tensor middle_of_all(const Tensor& input, bool skips_nan) {
  if (input.numel() == 0) {
    require_floating(input, "an input without elements");
    return sum(input) * kNan;
  }
  Tensor value = middle(flatten(detach(input)), 0, false, skips_nan)[0];
  if (!may_be_differentiated(input) || !is_floating(input.dtype())) return value;
  // amax shares the gradient among the elements that tie.
  return amax(
      where(bitwise_or(eq(input, value), isnan(value)), input, extreme(input.dtype(), false)));
}

template <class Args>
Tensor quantiles(const Args& a, bool skips_nan) {
  require_floating(a.input);
  SAMPAN_CHECK(a.q.dim() <= 1, RuntimeError, "q must be a number or a vector, but it has shape {}",
               a.q.shape());
  const std::string_view how = a.interpolation;
  const bool blends = how == "linear" || how == "midpoint";
  SAMPAN_CHECK(blends || how == "lower" || how == "higher" || how == "nearest", RuntimeError,
               "interpolation must be 'linear', 'lower', 'higher', 'nearest' or 'midpoint', but it "
               "is '{}'",
               how);
  const Tensor lines = a.dim ? movedim(atleast_1d(a.input), *a.dim, IntRef{-1}) : flatten(a.input);
  const SymInt length = lines.size(-1);
  SAMPAN_CHECK(length != 0, RuntimeError, "the input of shape {} has no elements", a.input.shape());
  const Tensor sorted = widen(sort(lines)[0]);
  const Tensor count = count_numbers(lines);
  // In the dtype that q was written in, 0.1 of 10 is exactly 1; but that must hold every position.
  const bool vast = !length.is_symbolic() && length > (1 << 24);
  const Tensor q = to(atleast_1d(a.q), lines.device(), vast ? DType::Float64 : sorted.dtype());
  Tensor rank = _in_range(contiguous(q), 0, 1, "q") * maximum(count - 1, 0);
  if (!skips_nan) rank = where(lt(count, length), length - 1, rank);
  const auto at = [&](const Tensor& place) { return gather(sorted, -1, to(place, DType::Int64)); };
  Tensor result = at(how == "higher" ? ceil(rank) : how == "nearest" ? round(rank) : floor(rank));
  if (blends) {
    const Tensor upper = at(ceil(rank));
    const Tensor weight = how == "linear" ? rank - floor(rank) : Tensor::number(0.5);
    // Between equal infinities, lerp would give NaN.
    result =
        where(bitwise_and(eq(result, upper), isinf(upper)), upper, lerp(result, upper, weight));
  }
  Shape shape = a.q.shape();
  for (int64_t d = 0; d < a.input.dim(); ++d) {
    const bool reduced = !a.dim || d == wrap_dim(*a.dim, a.input.dim());
    if (!reduced || a.keepdim) shape.push_back(reduced ? 1 : a.input.size(d));
  }
  return to(reshape(movedim(result, IntRef{-1}, IntRef{0}), shape), a.input.dtype());
}

}  // namespace

Layouts RawRunningExtreme::infer() const {
  wrap_dim(dim, input.dim());
  return {Layout(input.shape(), DType::Int64)};
}

std::array<Tensor, 2> Cummax::composite() const { return running(input, dim, true); }
std::array<Tensor, 2> Cummin::composite() const { return running(input, dim, false); }

Tensor Logcumsumexp::composite() const {
  const auto f = [&](const Tensor& x) {
    if (length_along(x.shape(), dim) == 0 || x.dim() == 0) return clone(x);
    // The running sum is kept in units of the largest term so far.
    const Tensor peak = cummax(real(detach(x)), dim)[0];
    const Tensor before = roll(peak, {1}, dim);
    const Tensor finite = isfinite(peak);
    const Tensor shrink = where(bitwise_and(finite, le(before, peak)), exp(before - peak), 0);
    const Tensor terms = exp(where(finite, x - peak, 0));
    return log(_scan(to(shrink, x.dtype()), terms, dim, false, 0)) + peak;
  };
  return rounding_once(f, input);
}

Tensor Msort::composite() const { return sort(input, 0)[0]; }

std::array<Tensor, 2> Kthvalue::composite() const {
  return pick(input, dim, keepdim, [&](const Tensor& lines) {
    SAMPAN_CHECK(k >= 1 && k <= lines.size(-1), RuntimeError,
                 "k must be from 1 to {}, but it is {}", lines.size(-1), k);
    return clone(narrow(_rank(lines, k, -1, false), -1, k - 1, 1));
  });
}

Tensor Median::composite() const { return middle_of_all(input, false); }
Tensor Nanmedian::composite() const { return middle_of_all(input, true); }
std::array<Tensor, 2> MedianDim::composite() const { return middle(input, dim, keepdim, false); }
std::array<Tensor, 2> NanmedianDim::composite() const { return middle(input, dim, keepdim, true); }

std::array<Tensor, 2> Mode::composite() const {
  return pick(input, dim, keepdim, [](const Tensor& lines) {
    const auto [sorted, order] = sort(lines);
    const Tensor ends = _search(sorted, sorted, true);
    const Tensor longest = argmax(ends - _search(sorted, sorted, false), -1, true);
    return gather(order, -1, gather(ends, -1, longest) - 1);
  });
}

Tensor Quantile::composite() const { return quantiles(*this, false); }
Tensor Nanquantile::composite() const { return quantiles(*this, true); }

std::array<Tensor, 2> Aminmax::composite() const {
  const IntRef dims = dim ? IntRef(*dim) : IntRef();
  return {amin(input, dims, keepdim), amax(input, dims, keepdim)};
}

}  // namespace sampan::op
