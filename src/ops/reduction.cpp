#include "schema/reduction.h"

#include <algorithm>
#include <cmath>

#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/index.h"
#include "sampan/ops/linalg.h"

namespace sampan::op {
namespace {

Shape reduced_shape(ShapeRef shape, IntRef dims, bool keepdim) {
  const DimSet reduced(dims, std::ssize(shape));
  Shape result;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!reduced.contains(d)) {
      result.push_back(shape[d]);
    } else if (keepdim) {
      result.push_back(1);
    }
  }
  return result;
}

Layouts reduced_layout(const Tensor& input, IntRef dims, bool keepdim, DType dtype) {
  return {Layout(reduced_shape(input.shape(), dims, keepdim), dtype)};
}

/// How many elements go into each result.
SymInt reduced_count(ShapeRef shape, IntRef dims) {
  const DimSet reduced(dims, std::ssize(shape));
  SymInt count = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (reduced.contains(d)) count *= shape[d];
  }
  return count;
}

/// A result, or its gradient, in the shape that broadcasts against the input.
Tensor restore_dims(const Tensor& result, ShapeRef shape, IntRef dims) {
  if (result.dim() == 0 || result.dim() == std::ssize(shape)) return result;
  return reshape(result, reduced_shape(shape, dims, true));
}

/// The opposite of restore_dims, unless the dimensions are to be kept.
Tensor drop_dims(const Tensor& kept, IntRef dims, bool keepdim) {
  return keepdim ? kept : reshape(kept, reduced_shape(kept.shape(), dims, false));
}

DType total_dtype(const Tensor& input, std::optional<DType> dtype) {
  return dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : DType::Int64);
}

/// For the reductions that have no answer over nothing.
Layouts extreme_layout(const Tensor& input, IntRef dims, bool keepdim, DType dtype) {
  Layouts layouts = reduced_layout(input, dims, keepdim, dtype);
  if (reduced_count(input.shape(), dims) != 0) return layouts;
  SAMPAN_CHECK(!dims.empty(), RuntimeError, "the input of shape {} has no elements", input.shape());
  SAMPAN_FAIL(IndexError, "the input of shape {} has no elements along dim {}", input.shape(),
              dims);
}

/// Gives each element the gradient of its result. It is cast first, so that it stays a view.
Tensor hand_out(const Backward& b, const Tensor& grad, const Tensor& input, IntRef dims) {
  return expand(restore_dims(to(grad, b.dtype(input)), b.shape(input), dims), b.shape(input));
}

Grads share_among_ties(const Backward& b, const Tensor& input, IntRef dims) {
  const Tensor best = restore_dims(b.result(), input.shape(), dims);
  const Tensor ties = bitwise_or(eq(input, best), isnan(input));
  const Tensor share = widen(restore_dims(b.grad(), input.shape(), dims)) / sum(ties, dims, true);
  return {where(ties, share, 0)};
}

/// Applies a reduction of one dimension to `dim`, or to all the elements in row-major order.
template <class Reduce>
Tensor along_or_flat(const Tensor& input, std::optional<int64_t> dim, bool keepdim, Reduce reduce) {
  if (dim) return reduce(input, *dim, keepdim);
  const Tensor result = reduce(flatten(input), 0, false);
  return keepdim ? view(result, Shape(input.dim(), 1)) : result;
}

Tensor arg_extreme(const Tensor& input, std::optional<int64_t> dim, bool keepdim, bool largest) {
  SAMPAN_CHECK(input.dtype() != DType::Bool, RuntimeError, "the input cannot be bool");
  return along_or_flat(input, dim, keepdim, [&](const Tensor& x, int64_t d, bool keep) {
    return _arg_extreme(x, d, keep, largest);
  });
}

std::array<Tensor, 2> extreme_along(const Tensor& input, int64_t dim, bool keepdim, bool largest) {
  const Tensor indices = _arg_extreme(input, dim, true, largest);
  return {drop_dims(gather(input, dim, indices), dim, keepdim), drop_dims(indices, dim, keepdim)};
}

Tensor truth(const Tensor& input, IntRef dims, bool keepdim, bool every) {
  const DType dtype = input.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
  if (reduced_count(input.shape(), dims) == 0) {
    return new_full(input, reduced_shape(input.shape(), dims, keepdim), every, dtype);
  }
  const Tensor mask = to(input, DType::Bool);
  return to(every ? amin(mask, dims, keepdim) : amax(mask, dims, keepdim), dtype);
}

Tensor truth_along(const Tensor& input, IntRef dims, bool keepdim, bool every) {
  if (dims.empty()) return truth(unsqueeze(input, 0), {0}, false, every);
  return truth(input, dims, keepdim, every);
}

/// x to a power at which the slope at zero is infinite, with that slope taken as zero.
Tensor power_flat_at_zero(const Tensor& x, double exponent) {
  const Tensor zero = eq(x, 0);
  const Tensor safe = where(zero, 1, x);
  return where(zero, std::pow(0.0, exponent), exponent == 0.5 ? sqrt(safe) : pow(safe, exponent));
}

/// The sum of |input - center|^2.
Tensor squared_distance(const Tensor& input, const Tensor& center, IntRef dims, bool keepdim) {
  if (!is_complex(input.dtype())) return _sum_squares(input, center, dims, keepdim);
  const Tensor gap = center.defined() ? input - center : input;
  return _sum_squares(real(gap), {}, dims, keepdim) + _sum_squares(imag(gap), {}, dims, keepdim);
}

/// The variance, and the mean with its dimensions kept; both float32 for the half types.
template <class Args>
std::array<Tensor, 2> moments(const Args& a) {
  if (!is_complex(a.input.dtype())) require_floating(a.input);
  SAMPAN_CHECK(!a.unbiased || !a.correction, TypeError, "give unbiased or correction, not both");
  const double correction = a.correction.value_or(a.unbiased.value_or(true) ? 1 : 0);
  const Tensor center = mean(a.input, a.dim, true, compute_dtype(a.input.dtype()));
  // The deviations sum to zero, so the mean's share of the gradient does too; but only to first
  // order, which is why it stays attached.
  const Tensor squares = squared_distance(a.input, center, a.dim, a.keepdim);
  const SymInt count = reduced_count(a.input.shape(), a.dim);
  if (count <= static_cast<int64_t>(std::clamp(std::floor(correction), -1e18, 1e18))) {
    return {squares / 0.0, center};
  }
  if (!count.is_symbolic()) {
    return {squares / (static_cast<double>(count.value()) - correction), center};
  }
  return {squares / (new_full(squares, {}, count) - correction), center};
}

Tensor vector_norm(const Tensor& input, double p, IntRef dims, bool keepdim) {
  if (p == 2) return power_flat_at_zero(squared_distance(input, {}, dims, keepdim), 0.5);
  const Tensor size = abs(widen(input));
  if (p == 0) return sum(where(isnan(size), 1, sign(size)), dims, keepdim);
  if (p == 1) return sum(size, dims, keepdim);
  if (reduced_count(input.shape(), dims) == 0) {
    SAMPAN_CHECK(p > 0 && !std::isinf(p), RuntimeError,
                 "the {} norm of no elements is undefined; the input has shape {}", p,
                 input.shape());
    return sum(size, dims, keepdim);
  }
  const auto extreme = p > 0 ? amax : amin;
  if (std::isinf(p)) return extreme(size, dims, keepdim);
  // In units of the element that dominates, no power overflows.
  const Tensor peak = extreme(detach(size), dims, true);
  const Tensor unit = where(bitwise_and(isfinite(peak), ne(peak, 0)), peak, 1);
  const Tensor powers = p < 2 ? power_flat_at_zero(size / unit, p) : pow(size / unit, p);
  return drop_dims(power_flat_at_zero(sum(powers, dims, true), 1 / p) * unit, dims, keepdim);
}

/// Each element replaced by the one before it in the scan's direction, and the first by `fill`.
Tensor previous(const Tensor& x, int64_t dim, bool reverse, int64_t fill) {
  if (x.dim() == 0 || x.size(dim) == 0) return full_like(x, fill);
  const Tensor edge = full_like(narrow(x, dim, 0, 1), fill);
  const Tensor rest = narrow(x, dim, reverse ? 1 : 0, x.size(dim) - 1);
  return reverse ? cat({rest, edge}, dim) : cat({edge, rest}, dim);
}

}  // namespace

Layouts Sum::infer() const {
  return reduced_layout(input, dim, keepdim, total_dtype(input, dtype));
}

Grads Sum::derivative(const Backward& b) const { return {hand_out(b, b.grad(), input, dim)}; }

Tensor SumToSize::composite() const {
  SAMPAN_CHECK(broadcasts_to(size, input.shape()), RuntimeError,
               "size {} does not broadcast to the input's shape {}", size, input.shape());
  const int64_t added = input.dim() - std::ssize(size);
  Ints dims;
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (d < added || size[d - added] != input.size(d)) dims.push_back(d);
  }
  if (dims.empty()) return input;
  if (std::ssize(dims) == added) return sum(input, dims);
  const Tensor total = sum(input, dims, true);
  return added == 0 ? total : view(total, size);
}

Layouts Nansum::infer() const { return Sum{input, dim, keepdim, dtype}.infer(); }

Grads Nansum::derivative(const Backward& b) const {
  return {where(isnan(input), 0, hand_out(b, b.grad(), input, dim))};
}

Tensor Nansum::composite() const {
  const Tensor numbers = is_floating(input.dtype()) ? where(isnan(input), 0, input) : input;
  return sum(numbers, dim, keepdim, dtype);
}

Tensor CountNonzero::composite() const { return sum(to(input, DType::Bool), dim); }

Layouts Mean::infer() const {
  const DType result = dtype.value_or(input.dtype());
  SAMPAN_CHECK(is_inexact(result), RuntimeError,
               "the input or dtype must be floating-point, but it is {}", result);
  return reduced_layout(input, dim, keepdim, result);
}

Tensor Mean::composite() const {
  const DType result = dtype.value_or(input.dtype());
  const Tensor total = sum(to(input, result), dim, keepdim, compute_dtype(result));
  return to(total / reduced_count(input.shape(), dim), result);
}

Grads Mean::derivative(const Backward& b) const {
  return {hand_out(b, widen(b.grad()) / reduced_count(b.shape(input), dim), input, dim)};
}

Layouts RawProd::infer() const { return reduced_layout(input, dim, keepdim, input.dtype()); }

Grads RawProd::derivative(const Backward& b) const {
  // The product of the others, as that of those before times those after: no division by a zero.
  const Tensor x = widen(input);
  const Tensor before = previous(_scan(x, {}, dim, false, 1), dim, false, 1);
  const Tensor after = previous(_scan(x, {}, dim, true, 1), dim, true, 1);
  return {restore_dims(b.grad(), input.shape(), dim) * (before * after)};
}

Tensor Prod::composite() const {
  return along_or_flat(to(input, total_dtype(input, dtype)), dim, keepdim, _prod);
}

Layouts Amax::infer() const { return extreme_layout(input, dim, keepdim, input.dtype()); }
Layouts Amin::infer() const { return extreme_layout(input, dim, keepdim, input.dtype()); }
Grads Amax::derivative(const Backward& b) const { return share_among_ties(b, input, dim); }
Grads Amin::derivative(const Backward& b) const { return share_among_ties(b, input, dim); }

Layouts RawArgExtreme::infer() const { return extreme_layout(input, dim, keepdim, DType::Int64); }
Tensor Argmax::composite() const { return arg_extreme(input, dim, keepdim, true); }
Tensor Argmin::composite() const { return arg_extreme(input, dim, keepdim, false); }

Tensor Max::composite() const { return amax(input); }
Tensor Min::composite() const { return amin(input); }
Tensor MaxOther::composite() const { return maximum(input, other); }
Tensor MinOther::composite() const { return minimum(input, other); }
std::array<Tensor, 2> MaxDim::composite() const { return extreme_along(input, dim, keepdim, true); }
std::array<Tensor, 2> MinDim::composite() const {
  return extreme_along(input, dim, keepdim, false);
}

Tensor Any::composite() const {
  return truth(input, dim ? IntRef(*dim) : IntRef(), keepdim, false);
}
Tensor All::composite() const { return truth(input, dim ? IntRef(*dim) : IntRef(), keepdim, true); }
Tensor AnyDims::composite() const { return truth_along(input, dim, keepdim, false); }
Tensor AllDims::composite() const { return truth_along(input, dim, keepdim, true); }

Layouts RawSumSquares::infer() const {
  require_floating(input);
  const DType dtype = compute_dtype(input.dtype());
  if (center.defined()) {
    const Shape kept = reduced_shape(input.shape(), dim, true);
    SAMPAN_CHECK(center.dtype() == dtype && center.shape() == ShapeRef(kept), RuntimeError,
                 "center must be {} with shape {}", dtype, kept);
  }
  return reduced_layout(input, dim, keepdim, dtype);
}

Tensor RawSumSquares::composite() const {
  return sum(square(center.defined() ? widen(input) - center : widen(input)), dim, keepdim);
}

Grads RawSumSquares::derivative(const Backward& b) const {
  const Tensor deviation = center.defined() ? widen(input) - center : widen(input);
  const Tensor slope = deviation * (restore_dims(b.grad(), input.shape(), dim) * 2);
  return {slope, b.needs(center) ? -sum(slope, dim, true) : Tensor()};
}

Tensor Var::composite() const { return to(moments(*this)[0], real_dtype(input.dtype())); }

Tensor Std::composite() const {
  return to(power_flat_at_zero(moments(*this)[0], 0.5), real_dtype(input.dtype()));
}

std::array<Tensor, 2> VarMean::composite() const {
  const auto [variance, center] = moments(*this);
  return {to(variance, real_dtype(input.dtype())),
          to(drop_dims(center, dim, keepdim), input.dtype())};
}

Tensor VarAll::composite() const { return var(input, {}, unbiased); }
Tensor StdAll::composite() const { return sampan::std(input, {}, unbiased); }
std::array<Tensor, 2> VarMeanAll::composite() const { return var_mean(input, {}, unbiased); }

Tensor Norm::composite() const {
  if (!is_complex(input.dtype())) require_floating(input);
  const DType result = dtype.value_or(input.dtype());
  SAMPAN_CHECK(promote_types(input.dtype(), result) == result, RuntimeError,
               "dtype {} cannot hold the input's {}", result, input.dtype());
  return to(vector_norm(to(input, result), p.value_or(2), dim, keepdim), real_dtype(result));
}

Tensor NormNamed::composite() const {
  if (p == "nuc") return linalg_norm(input, p, dim, keepdim, dtype);
  SAMPAN_CHECK(p == "fro", RuntimeError, "p must be a number, 'fro' or 'nuc', but it is '{}'", p);
  return norm(input, 2.0, dim, keepdim, dtype);
}

Tensor Logsumexp::composite() const {
  const DType result = is_inexact(input.dtype()) ? input.dtype() : get_default_dtype();
  const Tensor x = to(input, compute_dtype(result));
  if (reduced_count(x.shape(), dim) == 0) return to(log(sum(x, dim, keepdim)), result);
  const Tensor peak = amax(real(detach(x)), dim, true);
  const Tensor shift = where(isinf(peak), 0, peak);
  return to(log(sum(exp(x - shift), dim, keepdim)) + drop_dims(shift, dim, keepdim), result);
}

Layouts RawScan::infer() const {
  const Tensor& first = factors.defined() ? factors : terms;
  const Tensor& last = terms.defined() ? terms : factors;
  SAMPAN_CHECK(first.defined() && first.shape() == last.shape() && first.dtype() == last.dtype(),
               RuntimeError, "needs factors, terms, or both in one shape and dtype");
  wrap_dim(dim, first.dim());
  return {Layout(first.shape(), first.dtype())};
}

Grads RawScan::derivative(const Backward& b) const {
  // Each result's whole gradient is its own plus the next one's times the factor between them.
  const Tensor links = factors.defined() ? previous(widen(factors), dim, !reverse, 0) : Tensor();
  const Tensor whole = _scan(links, links.defined() ? widen(b.grad()) : b.grad(), dim, !reverse, 0);
  return {b.needs(factors) ? whole * previous(b.result(), dim, reverse, start) : Tensor(),
          b.needs(terms) ? whole : Tensor()};
}

Tensor Cumsum::composite() const {
  return _scan({}, to(input, total_dtype(input, dtype)), dim, false, 0);
}

Tensor Cumprod::composite() const {
  return _scan(to(input, total_dtype(input, dtype)), {}, dim, false, 1);
}

}  // namespace sampan::op
