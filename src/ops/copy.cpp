#include "schema/copy.h"

#include <algorithm>

#include "ops/batch.h"
#include "ops/in_place.h"
#include "ops/rules.h"
#include "ops/transfer.h"
#include "ops/unsigned.h"
#include "ops/window.h"
#include "schema/view.h"

namespace sampan::op {
namespace {

/// A vector of no elements may be joined to anything, so that a result can be grown from nothing.
bool is_placeholder(ShapeRef shape) { return shape.size() == 1 && shape[0].same_as(0); }

void require_convertible(DType from, DType to) {
  SAMPAN_CHECK(from == to || !(is_bits(from) || is_bits(to)), RuntimeError,
               "{} cannot be converted to {}; view(dtype) reads the same bytes as another dtype",
               from, to);
}

Tensor convert(const Tensor& input, Device device, DType dtype, bool copy, MemoryFormat format,
               bool non_blocking) {
  if (must_transfer(input, device)) {
    // The host's side converts, since it has every dtype.
    if (input.device() == kCpu) {
      return transferred(convert(input, kCpu, dtype, false, format, false), device, non_blocking);
    }
    return convert(transferred(input, device, non_blocking), device, dtype, false, format, false);
  }
  if (converts_as_unsigned(input.dtype(), dtype)) {
    return convert(convert_unsigned(input, dtype), device, dtype, false, format, false);
  }
  const bool ready = !copy && device.type == input.device().type && dtype == input.dtype() &&
                     (format == MemoryFormat::Preserve || input.is_contiguous(format) ||
                      format == suggested_format(input));
  return ready && !input.is_number() ? input : _copy(input, dtype, device, format);
}

/// How far each element of a matrix like `input` lies above the main diagonal.
Tensor height(const Tensor& input) {
  SAMPAN_CHECK(input.dim() >= 2, RuntimeError,
               "expected at least 2 dimensions, but the shape is {}", input.shape());
  const auto count = [&](int64_t dim) {
    return arange(input.size(dim), DType::Int64, input.device());
  };
  return count(-1) - unsqueeze(count(-2), 1);
}

}  // namespace

Layouts RawCopy::infer() const {
  require_convertible(input.dtype(), dtype);
  SAMPAN_CHECK(!must_transfer(input, device), RuntimeError, "only _transfer moves from {} to {}",
               input.device(), device);
  return {layout_like(input, dtype, memory_format)};
}

Grads RawCopy::derivative(const Backward& b) const { return {b.grad()}; }

Layouts RawWrite::infer() const {
  require_distinct_elements(input);
  require_convertible(source.dtype(), input.dtype());
  SAMPAN_CHECK(broadcasts_to(source.shape(), input.shape()), RuntimeError,
               "a tensor of shape {} does not broadcast to the target's shape {}", source.shape(),
               input.shape());
  if (source.is_number()) source.item().check_fits(input.dtype());
  return {};
}

Layouts RawWindowPut::infer() const {
  SAMPAN_CHECK(source.dim() + 1 == input.dim() + std::ssize(stride) && input.dim() > 0 &&
                   source.shape().drop_last(stride.size()) == input.shape().drop_last(1),
               RuntimeError, "shape {} is not that of a window with strides {} on shape {}",
               source.shape(), stride, input.shape());
  check_window(input, source.shape().last(stride.size()), stride, offset);
  SAMPAN_CHECK(source.dtype() == input.dtype(), RuntimeError, "input is {}, but source is {}",
               input.dtype(), source.dtype());
  return {Layout(input.shape(), input.dtype())};
}

Grads RawWindowPut::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  const bool erases = b.needs(input) && !accumulate;
  return {erases ? _window_put(grad, broadcast_zeros(grad, b.shape(source)), stride, offset, false)
                 : grad,
          _window(grad, b.shape(source).last(stride.size()), stride, offset)};
}

Layouts Cat::infer() const {
  SAMPAN_CHECK(!tensors.empty(), ValueError, "expected a non-empty list of tensors");
  const Tensor* model = nullptr;
  Shape shape = {0};
  DType dtype = tensors[0].dtype();
  MemoryFormat format = MemoryFormat::Contiguous;
  for (const Tensor& tensor : tensors) {
    const auto place = &tensor - tensors.data();
    SAMPAN_CHECK(tensor.dim() > 0, RuntimeError,
                 "tensor {} is zero-dimensional, and cannot be joined; use stack()", place);
    dtype = promote_types(dtype, tensor.dtype());
    if (is_placeholder(tensor.shape())) continue;
    if (model == nullptr) {
      model = &tensor;
      shape = tensor.shape();
      shape[wrap_dim(dim, tensor.dim())] = 0;
      format = suggested_format(tensor);
    }
    const int64_t d = wrap_dim(dim, model->dim());
    bool fits = tensor.dim() == model->dim();
    for (int64_t i = 0; fits && i < tensor.dim(); ++i) fits = i == d || tensor.size(i) == shape[i];
    SAMPAN_CHECK(fits, RuntimeError,
                 "sizes must match except in dimension {}, but tensor {} has shape {} and tensor "
                 "{} has shape {}",
                 d, model - tensors.data(), model->shape(), place, tensor.shape());
    shape[d] += tensor.size(d);
    if (suggested_format(tensor) != format) format = MemoryFormat::Contiguous;
  }
  return {dense_layout(shape, format, dtype)};
}

Grads Cat::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  Grads grads;
  SymInt start = 0;
  for (const Tensor& tensor : tensors) {
    const ShapeRef shape = b.shape(tensor);
    if (is_placeholder(shape)) {
      grads.push_back(new_zeros(grad, shape));
      continue;
    }
    const SymInt length = shape[wrap_dim(dim, grad.dim())];
    grads.push_back(b.needs(tensor) ? _slice(grad, dim, start, length, 1) : Tensor());
    start += length;
  }
  return grads;
}

Tensor Clone::composite() const {
  return _copy(input, input.dtype(), input.device(), memory_format);
}

Tensor Contiguous::composite() const {
  SAMPAN_CHECK(memory_format != MemoryFormat::Preserve, RuntimeError,
               "preserve_format names no layout to be contiguous in");
  return input.is_contiguous(memory_format) ? input : clone(input, memory_format);
}

Tensor To::composite() const {
  return convert(input, input.device(), dtype, copy, memory_format, non_blocking);
}

Tensor ToOther::composite() const {
  return convert(input, other.device(), other.dtype(), copy, memory_format, non_blocking);
}

Tensor ToDevice::composite() const {
  return convert(input, device.value_or(input.device()), dtype.value_or(input.dtype()), copy,
                 memory_format, non_blocking);
}

Tensor TypeAs::composite() const { return to(input, other); }

Tensor CopyInPlace::composite() const {
  write(input, src, non_blocking);
  return input;
}

Tensor FillInPlace::composite() const {
  SAMPAN_CHECK(value.dim() == 0, RuntimeError,
               "the value must be a number or have no dimensions, but it has shape {}",
               value.shape());
  return copy_(input, value);
}

Tensor ZeroInPlace::composite() const {
  return copy_(input, is_bits(input.dtype()) ? Operand(new_zeros(input, {})) : 0);
}

Tensor Stack::composite() const {
  SAMPAN_CHECK(!tensors.empty(), RuntimeError, "expected a non-empty list of tensors");
  Tensors pieces;
  for (const Tensor& tensor : tensors) {
    SAMPAN_CHECK(tensor.shape() == tensors[0].shape(), RuntimeError,
                 "the tensors must be of equal size, but tensor 0 has shape {} and tensor {} has "
                 "shape {}",
                 tensors[0].shape(), pieces.size(), tensor.shape());
    pieces.push_back(unsqueeze(tensor, dim));
  }
  return cat(pieces, dim);
}

Tensor Repeat::composite() const {
  SAMPAN_CHECK(repeats.size() >= input.shape().size(), RuntimeError,
               "repeats {} has fewer dimensions than shape {}", repeats, input.shape());
  const size_t added = repeats.size() - input.shape().size();
  Shape spaced;
  Shape tiled;
  Shape merged;
  for (size_t i = 0; i < repeats.size(); ++i) {
    SAMPAN_CHECK(repeats[i] >= 0, RuntimeError, "repeats {} include a negative one", repeats);
    const SymInt size = i < added ? 1 : input.shape()[i - added];
    spaced.append({1, size});
    tiled.append({repeats[i], size});
    merged.push_back(repeats[i] * size);
  }
  return view(clone(expand(view(input, spaced), tiled), MemoryFormat::Contiguous), merged);
}

Tensor Roll::composite() const {
  if (dims.empty() && shifts.size() == 1) {
    return view(roll(flatten(input), shifts, {0}), input.shape());
  }
  SAMPAN_CHECK(!shifts.empty() && shifts.size() == dims.size(), RuntimeError,
               "shifts {} and dims {} must pair up", shifts, dims);
  Tensor result = input;
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt size = input.size(dims[i]);
    const SymInt shift = size == 0 ? 0 : shifts[i] % size;
    const Tensors parts = split_with_sizes(result, {size - shift, shift}, dims[i]);
    result = cat({parts[1], parts[0]}, dims[i]);
  }
  return result;
}

Tensor Tril::composite() const {
  return contiguous(where(le(height(input), diagonal), input, false));
}
Tensor Triu::composite() const {
  return contiguous(where(ge(height(input), diagonal), input, false));
}

Tensors RawCopy::batched(const Batch& /*batch*/) const {
  if (memory_format > MemoryFormat::Contiguous) return {};
  return {_copy(input, dtype, device, memory_format)};
}

Tensors Cat::batched(const Batch& batch) const {
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    parts.push_back(batch.expanded(tensor));
    if (is_placeholder(parts.back().shape().drop_first(1))) return {};
  }
  return {cat(parts, wrap_dim(dim, batch.rank(tensors[0])) + 1)};
}

}  // namespace sampan::op
