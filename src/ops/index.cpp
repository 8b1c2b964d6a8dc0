#include "schema/index.h"

#include "ops/along.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

bool holds_positions(const Tensor& index) {
  return index.dtype() == DType::Int64 || index.dtype() == DType::Int32;
}

void require_positions(const Tensor& index, std::string_view argument = "index") {
  SAMPAN_CHECK(holds_positions(index), RuntimeError, "{} must be int64 or int32, but it is {}",
               argument, index.dtype());
}

void require_same_dtype(const Tensor& input, const Tensor& source) {
  SAMPAN_CHECK(input.dtype() == source.dtype(), RuntimeError,
               "the destination is {}, but the source is {}", input.dtype(), source.dtype());
}

Tensor as_vector_if_scalar(const Tensor& x) { return x.dim() == 0 ? view(x, {1}) : x; }

/// The shape of what `indices` pick from `input`.
Shape picked_shape(const Tensor& input, int64_t dim, Span<Tensor> indices) {
  const int64_t end = dim + std::ssize(indices);
  SAMPAN_CHECK(!indices.empty() && dim >= 0 && dim < input.dim() && end <= input.dim(), IndexError,
               "cannot apply {} indices from dimension {} of a tensor of shape {}", indices.size(),
               dim, input.shape());
  for (int64_t d = dim; d < end; ++d) {
    const Tensor& index = indices[d - dim];
    SAMPAN_CHECK(holds_positions(index), IndexError, "indices must be int64 or int32, not {}",
                 index.dtype());
    SAMPAN_CHECK(index.shape() == indices[0].shape(), IndexError,
                 "the indices differ in shape: {} and {}", indices[0].shape(), index.shape());
    SAMPAN_CHECK(input.size(d) != 0 || index.numel() == 0, IndexError,
                 "every index is out of bounds for dimension {} with size 0", d);
  }
  Shape shape = input.shape().first(dim);
  shape.append(indices[0].shape());
  shape.append(input.shape().drop_first(end));
  return shape;
}

/// No kernel runs for an empty result, so a vector as long as `dim` has the index checked instead.
void check_if_unread(const Tensor& input, int64_t dim, const Tensor& index) {
  if (input.numel() != 0 || index.numel() == 0) return;
  Shape shape(dim, 1);
  shape.push_back(input.size(dim));
  _index(expand(new_zeros(input, {}), shape), dim, index, false);
}

/// Zeros of `shape` with `grad` added at the indices. Half types add up in float32.
Tensor spread(const Tensor& grad, ShapeRef shape, int64_t dim, Span<Tensor> indices) {
  const Tensor wide = widen(grad);
  return _index_put(broadcast_zeros(wide, shape), wide, dim, true, indices);
}

/// A different number for each element of `index`.
Tensor serials(const Tensor& index) {
  return view(arange(index.numel(), DType::Int64, index.device()), index.shape());
}

/// The arguments of index_add and index_copy as those of _index_put.
struct Slices {
  Slices(const Tensor& input, int64_t along, const Tensor& positions, const Tensor& slices,
         bool adds)
      : accumulate(adds),
        dim(wrap_dim(along, input.dim())),
        target(as_vector_if_scalar(input)),
        index(as_vector_if_scalar(positions)),
        source(as_vector_if_scalar(slices)) {
    require_positions(index);
    SAMPAN_CHECK(index.dim() == 1, IndexError, "index must be a vector, but it has shape {}",
                 index.shape());
    SAMPAN_CHECK(accumulate || source.dim() != target.dim() || source.size(dim) == index.numel(),
                 IndexError, "index has {} positions, but source has {} slices", index.numel(),
                 source.size(dim));
    Shape wanted = target.shape();
    wanted[dim] = index.numel();
    SAMPAN_CHECK(source.shape() == ShapeRef(wanted), RuntimeError,
                 "source must have shape {} to match the input and index, but it has {}", wanted,
                 source.shape());
  }

  Tensor put() const { return _index_put(target, source, dim, accumulate, index, false); }
  void put_in_place() const { _index_put_(target, source, dim, accumulate, index, false); }

  bool accumulate;
  int64_t dim;
  Tensor target;
  Tensor index;
  Tensor source;
};

Tensor scaled(const Tensor& source, Scalar alpha) {
  if (alpha.to<double>() == 1) return source;
  SAMPAN_CHECK(is_inexact(source.dtype()) || !alpha.is_floating(), RuntimeError,
               "alpha is {}, but a {} source needs an integer", alpha, source.dtype());
  return to(source * alpha, source.dtype());
}

/// For gather and scatter: `index` must fit inside `other` on every dimension but `exempt`.
void require_inside(const Tensor& index, const Tensor& other, std::string_view name,
                    int64_t exempt) {
  const int64_t rank = std::max<int64_t>(index.dim(), 1);
  SAMPAN_CHECK(rank == std::max<int64_t>(other.dim(), 1), RuntimeError,
               "index of shape {} must have as many dimensions as {} of shape {}", index.shape(),
               name, other.shape());
  for (int64_t d = 0; d < rank; ++d) {
    SAMPAN_CHECK(d == exempt || length_along(index.shape(), d) <= length_along(other.shape(), d),
                 RuntimeError, "index of shape {} is larger than {} of shape {} at dimension {}",
                 index.shape(), name, other.shape(), d);
  }
}

void check_gather(const Tensor& input, int64_t dim, const Tensor& index) {
  const int64_t axis = wrap_dim(dim, input.dim());
  if (index.numel() == 0) return;
  require_positions(index);
  require_inside(index, input, "the input", axis);
  SAMPAN_CHECK(length_along(input.shape(), dim) != 0, RuntimeError,
               "every index is out of bounds for dimension {} with size 0", axis);
}

Layouts scatter_layout(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
  check_gather(input, dim, index);
  require_same_dtype(input, src);
  if (index.numel() != 0) require_inside(index, src, "src", -1);
  return {layout_like(input, input.dtype())};
}

Tensor value_per_index(const Tensor& input, const Tensor& index, Scalar value) {
  return expand(new_full(input, {}, value), index.shape());
}

/// The gradient of a scatter's source, which is read only in the corner that the index covers.
Tensor pad_to(const Tensor& corner, ShapeRef shape) {
  if (corner.numel() == 0) return new_zeros(corner, shape);
  if (corner.numel() == product(shape)) return reshape(corner, shape);
  const Tensor whole = new_zeros(corner, shape);
  Tensor part = whole;
  for (int64_t d = 0; d < whole.dim(); ++d) {
    part = narrow(part, d, 0, length_along(corner.shape(), d));
  }
  copy_(part, corner);
  return whole;
}

void check_output_size(std::optional<SymInt> claimed, SymInt actual) {
  SAMPAN_CHECK(!claimed || *claimed == actual, RuntimeError,
               "output_size is {}, but the repeats add up to {}", claimed.value_or(0), actual);
}

/// Scales down the rows of `weight` at `input` whose norm is above `max_norm`, outside autograd.
void limit_rows(const Tensor& weight, const Tensor& input, double max_norm, double p) {
  const Tensor table = detach(weight);
  const Tensor rows = widen(_embedding(input, table, {}, false));
  const Tensor length = norm(rows, p, {-1}, true);
  const Tensor limited = where(gt(length, max_norm), rows * (max_norm / (length + 1e-7)), rows);
  _index_put_(table, to(limited, table.dtype()), 0, false, input);
}

}  // namespace

Layouts RawIndex::infer() const {
  return {Layout(picked_shape(input, dim, indices), input.dtype())};
}

Grads RawIndex::derivative(const Backward& b) const {
  return {spread(b.grad(), b.shape(input), dim, indices)};
}

Layouts RawIndexPut::infer() const {
  const Shape shape = picked_shape(input, dim, indices);
  require_same_dtype(input, values);
  SAMPAN_CHECK(broadcasts_to(values.shape(), shape), RuntimeError,
               "values of shape {} do not broadcast to the indexed shape {}", values.shape(),
               shape);
  return {layout_like(input, input.dtype())};
}

Grads RawIndexPut::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  Grads grads = {grad, b.needs(values) ? _index(grad, dim, indices) : Tensor()};
  if (accumulate) return grads;
  grads[0] = b.needs(input) ? _index_put(grad, new_zeros(grad, {}), dim, false, indices) : Tensor();
  if (b.needs(values)) {
    // A value that a later one overwrote has no gradient. Replaying the writes shows which.
    const Tensor mine = serials(indices[0]);
    const Tensor last = broadcast_zeros(mine, grad.shape().drop_first(dim).first(indices.size()));
    const Tensor kept = eq(_index(_index_put(last, mine, 0, false, indices), 0, indices), mine);
    Shape shape = kept.shape();
    shape.resize(grads[1].dim() - dim, 1);
    grads[1] = where(reshape(kept, shape), grads[1], 0);
  }
  return grads;
}

Tensor IndexSelect::composite() const {
  const int64_t axis = wrap_dim(dim, input.dim());
  require_positions(index);
  SAMPAN_CHECK(index.dim() <= 1, IndexError, "index must be a vector, but it has shape {}",
               index.shape());
  check_if_unread(input, axis, index);
  if (input.dim() > 0) return _index(input, axis, as_vector_if_scalar(index), false);
  SAMPAN_CHECK(index.numel() == 1, RuntimeError, "a 0-dim input takes one index, not {}",
               index.numel());
  return _index(view(input, {1}), 0, reshape(index, {}), false);
}

Tensor IndexAdd::composite() const {
  const Tensor result = Slices(input, dim, index, scaled(source, alpha), true).put();
  return input.dim() == 0 ? view(result, ShapeRef()) : contiguous(result);
}

Tensor IndexAddInPlace::composite() const {
  Slices(input, dim, index, scaled(source, alpha), true).put_in_place();
  return input;
}

Tensor IndexCopy::composite() const {
  const Tensor result = Slices(input, dim, index, source, false).put();
  return input.dim() == 0 ? view(result, ShapeRef()) : contiguous(result);
}

Tensor IndexCopyInPlace::composite() const {
  Slices(input, dim, index, source, false).put_in_place();
  return input;
}

Layouts Gather::infer() const {
  check_gather(input, dim, index);
  return {Layout(index.shape(), input.dtype())};
}

Grads Gather::derivative(const Backward& b) const {
  const Tensor grad = widen(b.grad());
  return {scatter_add(broadcast_zeros(grad, b.shape(input)), dim, index, grad)};
}

Tensor TakeAlongDim::composite() const {
  require_positions(indices, "indices");
  if (!dim) return take_along_dim(flatten(input), flatten(indices), 0);
  SAMPAN_CHECK(input.dim() == indices.dim(), RuntimeError,
               "the input of shape {} and indices of shape {} must have as many dimensions",
               input.shape(), indices.shape());
  const int64_t axis = wrap_dim(*dim, input.dim());
  const SymInt length = length_along(input.shape(), axis);
  const Tensor positions = to(indices, DType::Int64);
  const Tensor wrapped = where(lt(positions, 0), positions + length, positions);
  if (input.dim() == 0) return gather(input, axis, wrapped);
  Shape across = input.shape();
  across[axis] = 1;
  const Shape result = broadcast_shapes(across, indices.shape());
  across = result;
  across[axis] = length;
  return gather(expand(input, across), axis, expand(wrapped, result));
}

Layouts Scatter::infer() const { return scatter_layout(input, dim, index, src); }
Layouts ScatterAdd::infer() const { return scatter_layout(input, dim, index, src); }

Grads Scatter::derivative(const Backward& b) const {
  Grads grads(3);
  if (b.needs(input)) grads[0] = scatter(b.grad(), dim, index, Scalar(0));
  if (b.needs(src)) {
    const Tensor mine = serials(index);
    const Tensor last = scatter(broadcast_zeros(mine, b.grad().shape()), dim, index, mine);
    const Tensor kept = eq(gather(last, dim, index), mine);
    grads[2] = pad_to(where(kept, gather(b.grad(), dim, index), 0), b.shape(src));
  }
  return grads;
}

Grads ScatterAdd::derivative(const Backward& b) const {
  return {b.grad(), Tensor(),
          b.needs(src) ? pad_to(gather(b.grad(), dim, index), b.shape(src)) : Tensor()};
}

Tensor ScatterValue::composite() const {
  return scatter(input, dim, index, value_per_index(input, index, value));
}

Tensor ScatterValueInPlace::composite() const {
  return scatter_(input, dim, index, value_per_index(input, index, value));
}

Layouts Flip::infer() const {
  [[maybe_unused]] const DimSet checked(dims, input.dim());
  return {layout_like(input, input.dtype())};
}

Grads Flip::derivative(const Backward& b) const { return {flip(b.grad(), dims)}; }

Layouts RawNonzero::infer() const {
  SAMPAN_CHECK(input.dtype() == DType::Bool && count >= 0, RuntimeError,
               "needs a bool mask and its count, not {} and {}", input.dtype(), count);
  return {Layout({count, input.dim()}, DType::Int64)};
}

Tensor Nonzero::composite() const {
  const Tensor mask = to(input, DType::Bool);
  return _nonzero(mask, sum(mask).item().size());
}

Tensor MaskedSelect::composite() const {
  SAMPAN_CHECK(mask.dtype() == DType::Bool, RuntimeError, "mask must be bool, but it is {}",
               mask.dtype());
  const Shape shape = broadcast_shapes(input.shape(), mask.shape());
  const Tensor positions = flatten(nonzero(flatten(expand(mask, shape))));
  return _index(flatten(expand(input, shape)), 0, positions);
}

Tensor RepeatInterleave::composite() const {
  SAMPAN_CHECK(repeats >= 0, RuntimeError, "repeats cannot be negative, but it is {}", repeats);
  const Tensor source = dim ? input : flatten(input);
  const SymInt length = source.size(dim.value_or(0)) * repeats;
  check_output_size(output_size, length);
  const int64_t axis = wrap_dim(dim.value_or(0), source.dim());
  Shape repeated = source.shape();
  repeated.insert(axis + 1, repeats);
  Shape merged = source.shape();
  merged[axis] = length;
  return view(clone(expand(unsqueeze(source, axis + 1), repeated), MemoryFormat::Contiguous),
              merged);
}

Tensor RepeatInterleaveTensor::composite() const {
  const Tensor source = dim ? input : flatten(input);
  const SymInt length = source.size(dim.value_or(0));
  SAMPAN_CHECK(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == length),
               RuntimeError, "repeats must hold one count or {}, but it has shape {}", length,
               repeats.shape());
  const Tensor positions = repeat_interleave(expand(repeats, {length}));
  check_output_size(output_size, positions.numel());
  return index_select(source, dim.value_or(0), positions);
}

Tensor RepeatInterleavePositions::composite() const {
  require_positions(repeats, "repeats");
  SAMPAN_CHECK(repeats.dim() == 1, RuntimeError, "repeats must be a vector, but it has shape {}",
               repeats.shape());
  if (repeats.numel() == 0) return clone(repeats);
  const Tensor ends = cumsum(repeats, 0);
  SAMPAN_CHECK(amin(minimum(repeats, ends)).item().to<int64_t>() >= 0, RuntimeError,
               "repeats must not be negative, nor add up to more than int64 holds");
  // A position's source is the number of runs that have ended by then.
  const SymInt total = select(ends, 0, -1).item().size();
  const Tensor marks = new_zeros(repeats, {total + 1});
  _index_put_(marks, new_ones(repeats, {}), 0, true, ends);
  return cumsum(narrow(marks, 0, 0, total), 0, repeats.dtype());
}

Layouts RawEmbedding::infer() const {
  require_positions(input, "input");
  return {Layout(picked_shape(weight, 0, input), weight.dtype())};
}

Grads RawEmbedding::derivative(const Backward& b) const {
  Tensor table = spread(b.grad(), b.shape(weight), 0, input);
  if (scale_grad_by_freq) {
    const Tensor once = new_ones(input, {}, DType::Int64);
    table = table / maximum(spread(once, {table.size(0), 1}, 0, input), 1);
  }
  if (padding_idx) zero_(select(table, 0, *padding_idx));
  return {Tensor(), table};
}

Tensor Embedding::composite() const {
  SAMPAN_CHECK(weight.dim() == 2, RuntimeError, "weight must be a matrix, but it has shape {}",
               weight.shape());
  const SymInt rows = weight.size(0);
  SAMPAN_CHECK(!padding_idx || (*padding_idx >= -rows && *padding_idx < rows), RuntimeError,
               "padding_idx {} is out of range for {} rows", padding_idx.value_or(0), rows);
  require_positions(input, "input");
  check_if_unread(weight, 0, input);
  if (max_norm) limit_rows(weight, input, *max_norm, norm_type);
  return _embedding(input, weight, padding_idx, scale_grad_by_freq);
}

Tensor OneHot::composite() const {
  SAMPAN_CHECK(tensor.dtype() == DType::Int64, RuntimeError, "the input must be int64, not {}",
               tensor.dtype());
  SAMPAN_CHECK(num_classes > 0 || (num_classes == -1 && tensor.numel() != 0), RuntimeError,
               "num_classes is {}, but must be positive, or -1 for an input that has elements",
               num_classes);
  Shape shape = tensor.shape();
  shape.push_back(num_classes > 0 ? SymInt(num_classes)
                                  : maximum(amax(tensor), 0).item().size() + 1);
  return scatter_(new_zeros(tensor, shape), -1, unsqueeze(tensor, -1), Scalar(1));
}

}  // namespace sampan::op
