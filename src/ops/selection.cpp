#include "schema/selection.h"

#include <cmath>

#include "ops/along.h"
#include "ops/extremes.h"
#include "ops/rules.h"
#include "sampan/ops/arrangement.h"
#include "sampan/ops/index.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/sorting.h"
#include "schema/check.h"
#include "schema/index.h"

namespace sampan::op {
namespace {

Tensor count_to(SymInt end, const Tensor& like) { return arange(end, DType::Int64, like.device()); }

/// For the primitives: two tensors of one dtype, which differ at most in their last size.
void require_same_lines(const Tensor& a, const Tensor& b) {
  SAMPAN_CHECK(a.dim() > 0 && b.dim() > 0 && a.shape().drop_last(1) == b.shape().drop_last(1),
               RuntimeError, "the shapes {} and {} must agree in all but the last dimension",
               a.shape(), b.shape());
  SAMPAN_CHECK(a.dtype() == b.dtype(), RuntimeError, "expected one dtype, but got {} and {}",
               a.dtype(), b.dtype());
}

/// The gradients of a product at each place. A zero is a factor apart, so that nothing is divided
/// by it, and the second derivatives still see it.
Grads product_gradients(const RawCombine& a, const Tensor& grad) {
  const auto safe = [](const Tensor& x) { return where(eq(x, 0), 1, x); };
  const auto is_zero = [](const Tensor& x) { return to(eq(x, 0), DType::Int64); };
  const auto if_zero = [](const Tensor& x) { return where(eq(x, 0), x, 0); };
  const Tensor rest = grad * _combine(safe(a.input), a.index, safe(a.src), "prod");
  const Tensor count = scatter_add(is_zero(a.input), -1, a.index, is_zero(a.src));
  const Tensor zeros = scatter_add(if_zero(a.input), -1, a.index, if_zero(a.src));
  const auto others = [&](const Tensor& x, const auto& at) {
    const Tensor n = at(count) - is_zero(x);
    return at(rest) / safe(x) * where(eq(n, 0), 1, where(eq(n, 1), at(zeros) - if_zero(x), 0));
  };
  return {others(a.input, [](const Tensor& x) { return x; }), Tensor(),
          others(a.src, [&](const Tensor& x) { return gather(x, -1, a.index); })};
}

/// `places` holds the row-major position in `input` of each element of `src`.
Tensor reduce_at(const Tensor& input, const Tensor& places, const Tensor& src,
                 std::string_view reduce, bool include_self) {
  const bool adds = reduce == "sum" || reduce == "mean";
  SAMPAN_CHECK(adds || reduce == "prod" || reduce == "amax" || reduce == "amin", RuntimeError,
               "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', but it is '{}'", reduce);
  SAMPAN_CHECK(input.dtype() == src.dtype(), RuntimeError,
               "the destination is {}, but the source is {}", input.dtype(), src.dtype());
  const Tensor index = flatten(places);
  const Tensor values = widen(flatten(src));
  Tensor result = widen(flatten(input));
  if (!include_self) {
    const bool orders = !adds && reduce != "prod";
    result =
        scatter(result, 0, index, orders ? extreme(src.dtype(), reduce == "amin") : Scalar(!adds));
  }
  result = adds ? scatter_add(result, 0, index, values) : _combine(result, index, values, reduce);
  if (reduce == "mean") {
    const Tensor own = new_full(index, result.shape(), include_self);
    const Tensor count = maximum(scatter_add(own, 0, index, ones_like(index)), 1);
    result = is_floating(src.dtype()) ? result / count : floor_divide(result, count);
  }
  return view(to(result, input.dtype()), input.shape());
}

Tensor serials(const Tensor& x) { return view(count_to(x.numel(), x), x.shape()); }

std::array<Tensor, 3> distinct(const Tensor& input, std::optional<int64_t> dim, bool sorts) {
  const Tensor slices = dim ? movedim(atleast_1d(input), *dim, IntRef{0}) : flatten(input);
  const SymInt n = slices.size(0);
  Tensor rows = reshape(detach(slices), {n, product(slices.shape().drop_first(1))});
  Tensor order = count_to(n, input);
  if (sorts) {
    // Stable sorts, from the last column to the first, put the rows in dictionary order.
    for (int64_t column = rows.extent(1) - 1; column >= 0; --column) {
      order = gather(order, 0, argsort(gather(select(rows, 1, column), 0, order)));
    }
    rows = index_select(rows, 0, order);
  }
  const Tensor changes = any(ne(slice(rows, 0, 1), slice(rows, 0, 0, -1)), IntRef{1});
  const Tensor is_first = cat({new_ones(changes, {n == 0 ? 0 : 1}), changes});
  const Tensor starts = flatten(nonzero(is_first));
  const Tensor bounds = cat({starts, new_full(starts, {1}, n)});
  const Tensor counts = slice(bounds, 0, 1) - starts;
  const Tensor inverse = scatter(order, 0, order, cumsum(is_first, 0) - 1);
  const Tensor values = index_select(slices, 0, gather(order, 0, starts));
  if (dim) return {movedim(values, IntRef{0}, *dim), inverse, counts};
  return {values, view(inverse, input.shape()), counts};
}

/// The sum of the weights in each of `count` bins. What goes to the bin after those is dropped.
Tensor tally(const Tensor& bins, const Tensor& weights, SymInt count) {
  const DType wide = weights.defined() ? DType::Float64 : DType::Int64;
  const Tensor each =
      weights.defined() ? to(weights, wide) : expand(new_ones(bins, {}), bins.shape());
  return narrow(scatter_add(new_zeros(each, {count + 1}), 0, bins, each), 0, 0, count);
}

}  // namespace

Layouts RawCombine::infer() const {
  require_same_lines(input, src);
  SAMPAN_CHECK(index.dtype() == DType::Int64 && index.shape() == src.shape(), RuntimeError,
               "index must be int64 of shape {}, but it is {} of shape {}", src.shape(),
               index.dtype(), index.shape());
  SAMPAN_CHECK(reduce == "prod" || reduce == "amax" || reduce == "amin", RuntimeError,
               "there is no reduction called '{}'", reduce);
  return {Layout(input.shape(), input.dtype())};
}

Grads RawCombine::derivative(const Backward& b) const {
  if (reduce == "prod") return product_gradients(*this, b.grad());
  const Tensor kept = bitwise_or(eq(input, b.result()), isnan(input));
  const Tensor won = bitwise_or(eq(src, gather(b.result(), -1, index)), isnan(src));
  const Tensor ties = scatter_add(to(kept, DType::Int64), -1, index, to(won, DType::Int64));
  const Tensor share = b.grad() / ties;
  return {where(kept, share, 0), Tensor(), where(won, gather(share, -1, index), 0)};
}

Layouts RawSearch::infer() const {
  require_same_lines(sorted, values);
  return {Layout(values.shape(), DType::Int64)};
}

Tensor Take::composite() const { return _index(flatten(input), 0, index); }

Tensor Put::composite() const {
  SAMPAN_CHECK(index.numel() == source.numel(), IndexError,
               "index has {} elements, but source has {}", index.numel(), source.numel());
  const Tensor places = flatten(index);
  return view(_index_put(flatten(input), flatten(source), 0, accumulate, places), input.shape());
}

Tensor IndexFill::composite() const {
  SAMPAN_CHECK(index.dim() <= 1, RuntimeError, "index must be a vector, but it has shape {}",
               index.shape());
  Shape shape(input.dim(), 1);
  const SymInt length = length_along(input.shape(), dim);
  if (!shape.empty()) shape[wrap_dim(dim, input.dim())] = length;
  const Tensor none = zeros(length, DType::Bool, input.device());
  const Tensor chosen = _index_put(none, new_ones(none, {}), 0, false, index);
  return masked_fill(input, view(chosen, shape), value);
}

Tensor RawPutAt::composite() const {
  Tensors places;
  for (const Tensor& index : indices) {
    if (index.dtype() != DType::Bool) {
      places.push_back(index);
      continue;
    }
    const auto dim = std::ssize(places);
    SAMPAN_CHECK(dim + index.dim() <= input.dim() &&
                     index.shape() == input.shape().drop_first(dim).first(index.dim()),
                 IndexError, "a mask of shape {} does not match shape {} from dimension {}",
                 index.shape(), input.shape(), dim);
    places.append(unbind(nonzero(index), 1));
  }
  return _index_put(input, values, 0, accumulate, broadcast_tensors(places));
}

Tensor MaskedScatter::composite() const {
  SAMPAN_CHECK(mask.dtype() == DType::Bool, RuntimeError, "mask must be bool, but it is {}",
               mask.dtype());
  const Tensors both = broadcast_tensors({input, mask});
  const Tensor places = flatten(nonzero(flatten(both[1])));
  SAMPAN_CHECK(places.numel() <= source.numel(), RuntimeError,
               "the mask has {} true elements, but source has only {}", places.numel(),
               source.numel());
  return put(both[0], places, narrow(flatten(source), 0, 0, places.numel()));
}

Tensor ScatterReduce::composite() const {
  const Tensor places = gather(serials(input), dim, index);
  Tensor used = atleast_1d(src);
  const Tensor covered = atleast_1d(index);
  SAMPAN_CHECK(covered.dim() == used.dim(), RuntimeError,
               "index of shape {} must have as many dimensions as src of shape {}", index.shape(),
               src.shape());
  for (int64_t d = 0; d < used.dim(); ++d) used = narrow(used, d, 0, covered.size(d));
  return reduce_at(input, places, used, reduce, include_self);
}

Tensor IndexReduce::composite() const {
  const Tensor places = index_select(serials(input), dim, index);
  SAMPAN_CHECK(places.shape() == source.shape(), RuntimeError,
               "source must have shape {} to match the input and index, but it has {}",
               places.shape(), source.shape());
  return reduce_at(input, places, source, reduce, include_self);
}

Tensor ScatterCombining::composite() const {
  SAMPAN_CHECK(reduce == "add" || reduce == "multiply", RuntimeError,
               "reduce must be 'add' or 'multiply', but it is '{}'", reduce);
  const Tensor values =
      src.is_number() ? expand(new_full(input, {}, src.item()), index.shape()) : src;
  return reduce == "add" ? scatter_add(input, dim, index, values)
                         : scatter_reduce(input, dim, index, values, "prod");
}

Tensor Argwhere::composite() const { return nonzero(input); }

Tensor NonzeroStatic::composite() const {
  SAMPAN_CHECK(size >= 0, RuntimeError, "size cannot be negative, but it is {}", size);
  if (input.dim() == 0 || input.numel() == 0) {
    return new_full(input, {size, input.dim()}, fill_value, DType::Int64);
  }
  const Tensor so_far = cumsum(flatten(to(input, DType::Bool)), 0);
  const Tensor places = _search(so_far, count_to(size, input), true);
  const Tensor found = lt(places, input.numel());
  const Tensor rows = stack(unravel_index(where(found, places, 0), input.shape()), 1);
  return where(unsqueeze(found, 1), rows, fill_value);
}

Tensors UnravelIndex::composite() const {
  SAMPAN_CHECK(is_integer(indices.dtype()), TypeError, "indices must be integers, but they are {}",
               indices.dtype());
  Tensor rest = _in_range(contiguous(to(indices, DType::Int64)), 0, product(shape) - 1, "indices");
  Tensors coordinates(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    SAMPAN_CHECK(shape[d] >= 0, ValueError, "the shape {} has a negative size", shape);
    coordinates[d] = remainder(rest, shape[d]);
    rest = floor_divide(rest, shape[d]);
  }
  return coordinates;
}

Tensor Searchsorted::composite() const {
  SAMPAN_CHECK(!side || *side == "right" || (*side == "left" && !right), RuntimeError,
               "side must be 'right', or 'left' if right is false, but it is '{}'",
               side.value_or(""));
  SAMPAN_CHECK(!sorter.defined() || sorter.shape() == sorted_sequence.shape(), RuntimeError,
               "sorter must have the sequence's shape {}, but it has {}", sorted_sequence.shape(),
               sorter.shape());
  const Tensor sequence = sorter.defined() ? gather(sorted_sequence, -1, sorter) : sorted_sequence;
  DType dtype = result_type({sequence, input});
  // A number must not wrap round into a narrow integer dtype.
  if (is_integer(dtype) && input.dtype() != sequence.dtype()) dtype = DType::Int64;
  const Tensor values = to(detach(input), sequence.device(), dtype);
  const Tensor places =
      _search(to(detach(sequence), dtype), sequence.dim() == 1 ? flatten(values) : values,
              right || side == "right");
  return to(view(places, input.shape()), out_int32 ? DType::Int32 : DType::Int64);
}

Tensor Bucketize::composite() const {
  SAMPAN_CHECK(boundaries.dim() == 1, RuntimeError,
               "boundaries must be a vector, but it has shape {}", boundaries.shape());
  return searchsorted(boundaries, input, out_int32, right);
}

Tensor Isin::composite() const {
  if (test_elements.dim() == 0) return (invert ? ne : eq)(elements, test_elements);
  const Tensor sorted = sort(flatten(detach(test_elements)))[0];
  const Tensor none =
      eq(searchsorted(sorted, elements), searchsorted(sorted, elements, false, true));
  const Tensor absent = bitwise_or(none, isnan(elements));
  return invert ? absent : bitwise_not(absent);
}

std::array<Tensor, 3> Unique::composite() const { return distinct(input, dim, true); }
std::array<Tensor, 3> UniqueConsecutive::composite() const { return distinct(input, dim, false); }

Tensor Bincount::composite() const {
  SAMPAN_CHECK(input.dim() == 1 && is_integer(input.dtype()), RuntimeError,
               "expected a vector of integers, but got {} of shape {}", input.dtype(),
               input.shape());
  SAMPAN_CHECK(!weights.defined() || weights.shape() == input.shape(), RuntimeError,
               "weights must have shape {}, but it has {}", input.shape(), weights.shape());
  const SymInt lowest = input.numel() == 0 ? 0 : amin(input).item().size();
  SAMPAN_CHECK(lowest >= 0 && minlength >= 0, RuntimeError,
               "nothing may be negative, but the least element is {} and minlength is {}", lowest,
               minlength);
  const SymInt needed = input.numel() == 0 ? 0 : amax(input).item().size() + 1;
  const Tensor totals = tally(to(input, DType::Int64), weights, std::max(needed, minlength));
  return weights.defined() && weights.dtype() == DType::Float32 ? to(totals, DType::Float32)
                                                                : totals;
}

Tensor Histc::composite() const {
  SAMPAN_CHECK(bins > 0, RuntimeError, "bins must be positive, but it is {}", bins);
  const Tensor x = flatten(widen(detach(input)));
  const bool measures = min == max && x.numel() != 0;
  double low = measures ? amin(x).item().to<double>() : min;
  double high = measures ? amax(x).item().to<double>() : max;
  if (low == high) {
    --low;
    ++high;
  }
  SAMPAN_CHECK(low < high && std::isfinite(high - low), RuntimeError,
               "the range from {} to {} must be finite and in order", low, high);
  const Tensor real = is_floating(x.dtype()) ? x : to(x, DType::Float64);
  const Tensor inside = bitwise_and(ge(real, low), le(real, high));
  const Tensor bin = to(where(inside, (real - low) * bins / (high - low), 0), DType::Int64);
  return to(tally(where(inside, minimum(bin, bins - 1), bins), {}, bins), input.dtype());
}

Tensor RawHistogram::composite() const {
  require_floating(points);
  SAMPAN_CHECK(points.dim() == 2 && points.size(1) == std::ssize(edges), RuntimeError,
               "points of shape {} do not suit {} sets of edges", points.shape(), edges.size());
  SAMPAN_CHECK(!weight.defined() || weight.shape() == points.shape().first(1), RuntimeError,
               "there are {} points, but weight has shape {}", points.size(0), weight.shape());
  Shape shape;
  Tensor cell = new_zeros(points, points.size(0), DType::Int64);
  Tensor inside = ones_like(cell, DType::Bool);
  Tensor volume = new_ones(points, {}, DType::Float64);
  for (const Tensor& edge : edges) {
    SAMPAN_CHECK(edge.dim() == 1 && edge.numel() > 1, RuntimeError,
                 "edges must be a vector of at least two, but they have shape {}", edge.shape());
    const Tensor widths = slice(edge, 0, 1) - slice(edge, 0, 0, -1);
    const Tensor checked =
        _in_range(detach(widths), 0, extreme(DType::Float64, true), "bin widths");
    const Tensor x = select(points, 1, std::ssize(shape));
    inside =
        bitwise_and(inside, bitwise_and(ge(x, select(edge, 0, 0)), le(x, select(edge, 0, -1))));
    shape.push_back(widths.numel());
    cell = cell * widths.numel() + bucketize(x, slice(edge, 0, 1, -1), false, true);
    volume = unsqueeze(volume, -1) * checked;
  }
  const SymInt cells = product(shape);
  const Tensor totals = view(tally(where(inside, cell, cells), weight, cells), shape);
  return to(density ? totals / volume / sum(totals) : totals, points.dtype());
}

}  // namespace sampan::op
