#include "schema/view.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

#include "core/spine.h"
#include "ops/batch.h"
#include "ops/pieces.h"
#include "ops/rules.h"
#include "ops/window.h"

namespace sampan::op {
namespace {

Layouts one(Layout layout) {
  Layouts layouts;
  layouts.emplace_back(std::move(layout));
  return layouts;
}

/// Fills in a size of -1, and checks that the shape has `numel` elements.
Shape resolve_shape(ShapeRef wanted, SymInt numel) {
  Shape shape = wanted;
  SymInt* open = nullptr;
  SymInt known = 1;
  for (SymInt& size : shape) {
    if (size.same_as(-1) && open == nullptr) {
      open = &size;
    } else {
      SAMPAN_CHECK(size >= 0, RuntimeError, "shape {} may have one -1 and no other negative size",
                   wanted);
      known *= size;
    }
  }
  if (open != nullptr) {
    SAMPAN_CHECK(known != 0 || numel != 0, RuntimeError,
                 "the -1 in shape {} could be anything for a tensor of 0 elements", wanted);
    *open = known == 0 ? 0 : numel / known;
    known *= *open;
  }
  SAMPAN_CHECK(known == numel, RuntimeError, "shape {} is invalid for input of size {}", wanted,
               numel);
  return shape;
}

/// The layout that shows the elements of `input` in `shape`, if strides can do that.
std::optional<Layout> reshaped(const Tensor& input, ShapeRef shape) {
  Layout layout(shape, input.dtype());
  layout.offset = input.offset();
  if (input.is_contiguous()) return layout;
  // From the innermost: a run of old dimensions that continue each other in memory is one long
  // dimension, which the new sizes must divide exactly. What holds only for some values of a
  // symbolic size counts as false, which costs a copy and needs no guard.
  int64_t old = input.dim();
  SymInt left = 1;
  SymInt stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    while (!shape[i].same_as(1) && (left.same_as(1) || !(left % shape[i]).same_as(0))) {
      if (--old < 0) return std::nullopt;
      if (input.size(old).same_as(1)) continue;
      if (left.same_as(1)) stride = input.stride(old);
      if (!input.stride(old).same_as(stride * left)) return std::nullopt;
      left *= input.size(old);
    }
    layout.strides[i] = stride;
    stride *= shape[i];
    left = left / shape[i];
  }
  return layout;
}

Ints all_dims(const Tensor& tensor) {
  Ints dims(tensor.dim());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

int64_t existing_dim(ShapeRef shape, int64_t dim) {
  SAMPAN_CHECK(!shape.empty(), IndexError, "a 0-dim tensor has no dimension {}", dim);
  return wrap_dim(dim, static_cast<int64_t>(shape.size()));
}

// Views that leave elements out or repeat them. place() turns the input's layout into the view's.

Layout place(const RawSlice& view, Layout layout) {
  const int64_t d = existing_dim(layout.shape, view.dim);
  SAMPAN_CHECK(view.start >= 0 && view.length >= 0 && view.step > 0 &&
                   view.start + (view.length - 1) * view.step < layout.shape[d],
               RuntimeError, "{} elements from {} do not lie within dimension {} of shape {}",
               view.length, view.start, view.dim, layout.shape);
  layout.offset += view.start * layout.strides[d];
  layout.shape[d] = view.length;
  layout.strides[d] *= view.step;
  return layout;
}

Layout place(const Diagonal& view, Layout layout) {
  const int64_t rows = existing_dim(layout.shape, view.dim1);
  const int64_t columns = existing_dim(layout.shape, view.dim2);
  SAMPAN_CHECK(rows != columns, RuntimeError, "dim1 {} and dim2 {} are the same dimension",
               view.dim1, view.dim2);
  const int64_t shifted = view.offset < 0 ? rows : columns;
  const SymInt shift =
      std::min(view.offset < 0 ? -SymInt(view.offset) : view.offset, layout.shape[shifted]);
  layout.shape[shifted] -= shift;
  layout.offset += shift * layout.strides[shifted];
  layout.shape.push_back(std::min(layout.shape[rows], layout.shape[columns]));
  layout.strides.push_back(layout.strides[rows] + layout.strides[columns]);
  for (const int64_t d : {std::max(rows, columns), std::min(rows, columns)}) {
    layout.shape.erase(d);
    layout.strides.erase(d);
  }
  return layout;
}

Layout place(const Unfold& view, Layout layout) {
  if (layout.shape.empty()) {
    wrap_dim(view.dimension, 0);
    SAMPAN_CHECK(view.size >= 0 && view.size <= 1 && view.step > 0, RuntimeError,
                 "windows of size {} and step {} do not fit one element", view.size, view.step);
    return {view.size, SymInt(1), layout.dtype, layout.offset};
  }
  const int64_t d = existing_dim(layout.shape, view.dimension);
  SAMPAN_CHECK(view.size >= 0 && view.size <= layout.shape[d] && view.step > 0, RuntimeError,
               "windows of size {} and step {} do not fit dimension {} of shape {}", view.size,
               view.step, view.dimension, layout.shape);
  layout.shape.push_back(view.size);
  layout.strides.push_back(layout.strides[d]);
  layout.shape[d] = (layout.shape[d] - view.size) / view.step + 1;
  layout.strides[d] *= view.step;
  return layout;
}

template <class Args>
Grads scatter_back(const Args& args, const Backward& b) {
  const ShapeRef whole = b.shape(args.input);
  const Layout at = place(args, Layout(whole, b.grad().dtype()));
  return {view(scatter_window(b.grad(), product(whole), at.strides, at.offset), whole)};
}

}  // namespace

Layouts View::infer() const {
  std::optional<Layout> layout = reshaped(input, resolve_shape(size, input.numel()));
  SAMPAN_CHECK(
      layout, RuntimeError,
      "shape {} is not compatible with the input's shape {} and strides {}; use reshape(), "
      "which copies if it must",
      size, input.shape(), input.strides());
  return one(std::move(*layout));
}

Grads View::derivative(const Backward& b) const { return {reshape(b.grad(), b.shape(input))}; }

Layouts ViewDtype::infer() const {
  SAMPAN_CHECK(!input.is_conj() && !input.is_neg(), RuntimeError,
               "the tensor's conj or neg bit is set; use resolve_conj() or resolve_neg() first");
  Layout layout = input.layout();
  layout.dtype = dtype;
  const int64_t from = itemsize(input.dtype());
  const int64_t to = itemsize(dtype);
  if (from == to) return one(std::move(layout));
  SAMPAN_CHECK(input.dim() > 0 && (input.stride(-1) == 1 || input.size(-1) <= 1), RuntimeError,
               "to view {} as {} the last dimension must have stride 1, but the strides are {}",
               input.dtype(), dtype, input.strides());
  const auto rescale = [&](SymInt& value) {
    SAMPAN_CHECK(value * from % to == 0, RuntimeError,
                 "{} of shape {}, strides {} and offset {} does not divide into elements of {}",
                 input.dtype(), input.shape(), input.strides(), input.offset(), dtype);
    value = value * from / to;
  };
  rescale(layout.shape.back());
  rescale(layout.offset);
  std::for_each(layout.strides.begin(), layout.strides.end() - 1, rescale);
  layout.strides.back() = 1;
  return one(std::move(layout));
}

Layouts Permute::infer() const {
  SAMPAN_CHECK(dims.size() == input.shape().size(), RuntimeError,
               "dims {} do not name each dimension of shape {} once", dims, input.shape());
  [[maybe_unused]] const DimSet distinct(dims, input.dim());
  Layout layout = input.layout();
  for (size_t i = 0; i < dims.size(); ++i) {
    layout.shape[i] = input.size(dims[i]);
    layout.strides[i] = input.stride(dims[i]);
  }
  return one(std::move(layout));
}

Grads Permute::derivative(const Backward& b) const {
  const int64_t rank = b.grad().dim();
  Ints inverse(dims.size());
  for (int64_t i = 0; i < rank; ++i) inverse[wrap_dim(dims[i], rank)] = i;
  return {permute(b.grad(), inverse)};
}

Layouts Expand::infer() const {
  SAMPAN_CHECK(size.size() >= input.shape().size(), RuntimeError,
               "size {} has fewer dimensions than the input's shape {}", size, input.shape());
  const size_t added = size.size() - input.shape().size();
  Layout layout(size, size, input.dtype(), input.offset());
  for (size_t i = size.size(); i-- > 0;) {
    const SymInt old = i < added ? 1 : input.shape()[i - added];
    if (i >= added && size[i].same_as(-1)) layout.shape[i] = old;
    const SymInt wanted = layout.shape[i];
    SAMPAN_CHECK(wanted >= 0 && (old.same_as(1) || old == wanted || old == 1), RuntimeError,
                 "shape {} cannot be expanded to {}: only a size of 1 can change", input.shape(),
                 size);
    const bool repeats = i < added || (!old.same_as(wanted) && old == 1);
    layout.strides[i] = repeats ? 0 : input.strides()[i - added];
  }
  return one(std::move(layout));
}

Grads Expand::derivative(const Backward& b) const { return {b.grad()}; }

Layouts RawSlice::infer() const { return one(place(*this, input.layout())); }
Grads RawSlice::derivative(const Backward& b) const { return scatter_back(*this, b); }

Layouts SplitWithSizes::infer() const {
  const int64_t d = existing_dim(input.shape(), dim);
  Layouts layouts;
  SymInt start = 0;
  for (const SymInt size : split_sizes) {
    SAMPAN_CHECK(size >= 0, RuntimeError, "sizes {} include a negative one", split_sizes);
    Layout& layout = layouts.emplace_back(input.layout());
    layout.shape[d] = size;
    layout.offset += start * layout.strides[d];
    start += size;
  }
  SAMPAN_CHECK(start == input.size(d), RuntimeError,
               "sizes {} do not sum to the size of dimension {} of shape {}", split_sizes, dim,
               input.shape());
  return layouts;
}

Grads SplitWithSizes::derivative(const Backward& b) const {
  Tensors pieces = b.grads();
  const Tensor some = *std::find_if(pieces.begin(), pieces.end(), std::mem_fn(&Tensor::defined));
  Shape shape = b.shape(input);
  for (size_t i = 0; i < pieces.size(); ++i) {
    shape[wrap_dim(dim, some.dim())] = split_sizes[i];
    if (!pieces[i].defined()) pieces[i] = broadcast_zeros(some, shape);
  }
  return {cat(pieces, dim)};
}

Layouts RawWindow::infer() const {
  check_window(input, size, stride, offset);
  Layout layout(input.shape().drop_last(1), input.strides().drop_last(1), input.dtype(),
                input.offset() + offset * input.stride(-1));
  layout.shape.append(size);
  for (const SymInt step : stride) layout.strides.push_back(step * input.stride(-1));
  return one(std::move(layout));
}

Grads RawWindow::derivative(const Backward& b) const {
  return {scatter_window(b.grad(), b.shape(input).back(), stride, offset)};
}

Layouts RawDetach::infer() const { return one(input.layout()); }

Tensor Detach::composite() const { return _detach(input); }

Tensor AsStrided::composite() const {
  const Layout layout(size, stride, input.dtype(), storage_offset.value_or(input.offset()));
  const Tensor checked = Tensor::over(input.storage(), layout, input.device());
  // The window may reach past the input into the rest of its base, whose history covers that.
  const TensorImpl& impl = input.impl();
  const bool has_base = impl.base && impl.base->layout.dtype == input.dtype() &&
                        impl.base->is_conj == impl.is_conj && impl.base->is_neg == impl.is_neg &&
                        !impl.untracked && impl.base->storage == impl.storage;
  const Tensor whole = has_base ? Tensor(impl.base) : input;
  const SymInt start = layout.offset - whole.offset();
  if (is_dense(whole.layout()) && start >= 0 && start + reach(size, stride) <= whole.numel()) {
    return _window(lay_flat(whole, whole.strides()), size, stride, start);
  }
  SAMPAN_CHECK(!impl.wrapping && (!input.requires_grad() || !spine_state().grad_enabled),
               RuntimeError,
               "cannot differentiate a window of shape {}, strides {} and offset {} that reaches "
               "outside a tensor of shape {} and strides {}",
               size, stride, layout.offset, whole.shape(), whole.strides());
  return input.alias(checked.layout());
}

Tensor Reshape::composite() const {
  if (input.is_contiguous() || reshaped(input, resolve_shape(shape, input.numel()))) {
    return view(input, shape);
  }
  return view(contiguous(input), shape);
}

Tensor ViewAs::composite() const { return view(input, other.shape()); }
Tensor ReshapeAs::composite() const { return reshape(input, other.shape()); }
Tensor ExpandAs::composite() const { return expand(input, other.shape()); }
Tensor BroadcastTo::composite() const { return expand(input, size); }

Tensor Flatten::composite() const {
  const auto first = static_cast<size_t>(wrap_dim(start_dim, input.dim()));
  const auto last = static_cast<size_t>(wrap_dim(end_dim, input.dim()));
  SAMPAN_CHECK(first <= last, RuntimeError, "start_dim {} comes after end_dim {}", start_dim,
               end_dim);
  if (input.dim() == 0) return view(input, {1});
  if (first == last) return input;
  Shape shape = input.shape().first(first);
  shape.push_back(product(input.shape().first(last + 1).drop_first(first)));
  shape.append(input.shape().drop_first(last + 1));
  return reshape(input, shape);
}

Tensor Unflatten::composite() const {
  const int64_t d = existing_dim(input.shape(), dim);
  SAMPAN_CHECK(!sizes.empty(), RuntimeError, "sizes cannot be empty");
  Shape shape = input.shape().first(d);
  shape.append(resolve_shape(sizes, input.size(d)));
  shape.append(input.shape().drop_first(d + 1));
  return view(input, shape);
}

Tensor Squeeze::composite() const {
  const DimSet dims(dim, input.dim());
  Shape shape;
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (!dims.contains(d) || input.size(d) != 1) shape.push_back(input.size(d));
  }
  return view(input, shape);
}

Tensor Unsqueeze::composite() const {
  Shape shape = input.shape();
  shape.insert(wrap_dim(dim, input.dim() + 1), 1);
  return view(input, shape);
}

Tensor Transpose::composite() const {
  const int64_t a = wrap_dim(dim0, input.dim());
  const int64_t b = wrap_dim(dim1, input.dim());
  Ints dims = all_dims(input);
  if (a != b) std::swap(dims[a], dims[b]);
  return permute(input, dims);
}

Tensor T::composite() const {
  SAMPAN_CHECK(input.dim() <= 2, RuntimeError,
               "expected at most 2 dimensions, but the shape is {}; use transpose()",
               input.shape());
  return transpose(input, 0, -1);
}

Tensor Movedim::composite() const {
  SAMPAN_CHECK(source.size() == destination.size(), RuntimeError,
               "source {} and destination {} differ in length", source, destination);
  const DimSet moved(source, input.dim());
  const DimSet taken(destination, input.dim());
  Ints dims = all_dims(input);
  if (source.empty() || input.dim() == 0) return permute(input, dims);
  for (size_t i = 0; i < source.size(); ++i) {
    dims[wrap_dim(destination[i], input.dim())] = wrap_dim(source[i], input.dim());
  }
  for (int64_t to = 0, from = 0; to < input.dim(); ++to) {
    if (taken.contains(to)) continue;
    while (moved.contains(from)) ++from;
    dims[to] = from++;
  }
  return permute(input, dims);
}

Tensor Narrow::composite() const {
  const SymInt size = input.size(existing_dim(input.shape(), dim));
  SAMPAN_CHECK(start >= -size && start <= size, IndexError,
               "start {} is out of range for dimension {} of shape {}", start, dim, input.shape());
  return _slice(input, dim, start < 0 ? start + size : start, length, 1);
}

Tensor Select::composite() const {
  const int64_t d = existing_dim(input.shape(), dim);
  const SymInt size = input.size(d);
  SAMPAN_CHECK(index >= -size && index < size, IndexError,
               "index {} is out of bounds for dimension {} with size {}", index, d, size);
  Shape shape = input.shape();
  shape.erase(d);
  return view(_slice(input, d, index < 0 ? index + size : index, 1, 1), shape);
}

Tensor Slice::composite() const {
  SAMPAN_CHECK(step > 0, ValueError, "step must be greater than zero, but it is {}", step);
  const SymInt size = input.size(existing_dim(input.shape(), dim));
  const auto clip = [&](SymInt at) {
    return at < 0 ? std::max<SymInt>(at + size, 0) : std::min(at, size);
  };
  const SymInt first = start ? clip(*start) : 0;
  const SymInt last = end ? clip(*end) : size;
  if (last < first) return _slice(input, dim, first, 0, 1);
  // A huge step would overflow.
  const SymInt stride = size.is_symbolic() || step <= size ? step : std::max<SymInt>(size, 1);
  return _slice(input, dim, first, (last - first + stride - 1) / stride, stride);
}

Tensors Split::composite() const {
  const SymInt size = tensor.size(existing_dim(tensor.shape(), dim));
  const SymInt each = split_size_or_sections;
  SAMPAN_CHECK(each > 0 || (each == 0 && size == 0), RuntimeError,
               "cannot split a dimension of size {} into pieces of size {}", size, each);
  if (size <= each) return split_with_sizes(tensor, size, dim);
  Shape sizes = equal_pieces((size + each - 1) / each, each);
  sizes.back() = size - each * (sizes.size() - 1);
  return split_with_sizes(tensor, sizes, dim);
}

Tensors SplitSections::composite() const {
  return split_with_sizes(tensor, split_size_or_sections, dim);
}

Tensors Chunk::composite() const {
  SAMPAN_CHECK(chunks > 0, RuntimeError, "chunks must be greater than 0, but it is {}", chunks);
  const SymInt size = input.size(existing_dim(input.shape(), dim));
  if (size == 0) return split_with_sizes(input, equal_pieces(chunks, 0), dim);
  return split(input, (size - 1) / chunks + 1, dim);
}

Tensors Unbind::composite() const {
  const int64_t d = existing_dim(input.shape(), dim);
  Tensors pieces = split_with_sizes(input, equal_pieces(input.size(d), 1), d);
  for (Tensor& piece : pieces) piece = squeeze(piece, d);
  return pieces;
}

Layouts Diagonal::infer() const { return one(place(*this, input.layout())); }
Grads Diagonal::derivative(const Backward& b) const { return scatter_back(*this, b); }
Layouts Unfold::infer() const { return one(place(*this, input.layout())); }
Grads Unfold::derivative(const Backward& b) const { return scatter_back(*this, b); }

Tensors View::batched(const Batch& batch) const {
  return {view(input, batch.prefixed(resolve_shape(size, product(input.shape().drop_first(1)))))};
}

Tensors ViewDtype::batched(const Batch& /*batch*/) const { return {view(input, dtype)}; }

Tensors Permute::batched(const Batch& batch) const {
  Ints order = {0};
  for (const int64_t dim : dims) order.push_back(wrap_dim(dim, batch.rank(input)) + 1);
  return {permute(input, order)};
}

Tensors Expand::batched(const Batch& batch) const {
  return {expand(batch.aligned(input, std::ssize(size)), batch.prefixed(size))};
}

}  // namespace sampan::op
