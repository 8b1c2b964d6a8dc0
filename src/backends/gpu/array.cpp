#include "backends/gpu/array.h"

#include <cstring>
#include <utility>

#include "backends/gpu/building_blocks.h"
#include "core/check.h"
#include "runtime/device/scratch.h"

namespace sampan::gpu {
namespace {

Element integers_of_size(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? Element::UInt8 : Element::Int16;
  return bytes == 4 ? Element::Int32 : Element::Int64;
}

Element element_of(DType dtype) {
  return is_bits(dtype) ? integers_of_size(itemsize(dtype)) : static_cast<Element>(dtype);
}

Scalar host_value(const Tensor& tensor) {
  if (!is_bits(tensor.dtype())) return tensor.item();
  int64_t bits = 0;
  std::memcpy(&bits, tensor.data(), itemsize(tensor.dtype()));
  return bits;
}

}  // namespace

Ints contiguous_steps(IntRef sizes) {
  Ints steps(sizes.size(), 1);
  for (size_t d = sizes.size(); d-- > 1;) steps[d - 1] = steps[d] * sizes[d];
  return steps;
}

Array::Array(const Tensor& tensor) {
  if (!tensor.defined()) return;
  if (tensor.device() == kCpu) {
    *this = number(host_value(tensor));
    return;
  }
  data = const_cast<std::byte*>(tensor.data<std::byte>());
  element = element_of(tensor.dtype());
  sizes = tensor.extents();
  steps = tensor.steps();
}

Array Array::number(Scalar value) {
  Array array;
  array.element = is_inexact(value.dtype()) ? Element::RealNumber : Element::WholeNumber;
  array.value = value;
  return array;
}

Array Array::positions(IntRef sizes, IntRef steps, int64_t first) {
  Array array;
  array.element = Element::Position;
  array.sizes = sizes;
  array.steps = steps;
  array.value = first;
  return array;
}

Array Array::temporary(IntRef sizes, DType dtype) {
  int64_t bytes = itemsize(dtype);
  for (const int64_t size : sizes) {
    SAMPAN_CHECK(!__builtin_mul_overflow(bytes, size, &bytes), OutOfMemoryError,
                 "there is no room for scratch of shape {}", sizes);
  }
  Array array = positions(sizes, contiguous_steps(sizes));
  array.element = element_of(dtype);
  array.data = accel::Workspace::current().take(bytes);
  return array;
}

DType Array::dtype() const { return in_memory() ? static_cast<DType>(element) : value.dtype(); }

int64_t Array::count() const {
  int64_t total = 1;
  for (const int64_t size : sizes) total *= size;
  return total;
}

void Array::advance(int64_t elements) {
  if (in_memory()) {
    data += elements * itemsize(dtype());
  } else {
    value = value.to<int64_t>() + elements;
  }
}

Array Array::narrowed(int64_t dim, int64_t start, int64_t length) const {
  Array view = *this;
  if (is_uniform()) return view;
  view.advance(start * step(dim));
  view.sizes[axis(dim)] = length;
  return view;
}

Array Array::reversed(int64_t dim) const {
  if (is_uniform() || size(dim) == 0) return *this;
  Array view = narrowed(dim, size(dim) - 1, size(dim));
  view.steps[axis(dim)] = -step(dim);
  return view;
}

Array Array::transposed(int64_t first, int64_t second) const {
  Array view = *this;
  if (is_uniform()) return view;
  std::swap(view.sizes[axis(first)], view.sizes[axis(second)]);
  std::swap(view.steps[axis(first)], view.steps[axis(second)]);
  return view;
}

Array Array::with_dim(int64_t dim, int64_t size) const {
  Array view = *this;
  if (is_uniform()) return view;
  const auto place = static_cast<size_t>(dim < 0 ? dim + rank() + 1 : dim);
  view.sizes.insert(place, size);
  view.steps.insert(place, 0);
  return view;
}

Array Array::padded(int64_t count) const {
  Array view = *this;
  for (int64_t i = 0; i < count; ++i) view = view.with_dim(-1);
  return view;
}

Array Array::without_dims(int64_t first, int64_t count) const {
  Array view = *this;
  for (int64_t i = 0; i < count && !is_uniform(); ++i) {
    view.sizes.erase(axis(first));
    view.steps.erase(axis(first));
  }
  return view;
}

Array Array::split(int64_t dim, int64_t outer) const {
  if (is_uniform()) return *this;
  const size_t d = axis(dim);
  Array view = with_dim(static_cast<int64_t>(d), outer);
  view.sizes[d + 1] /= outer;
  view.steps[d] = view.sizes[d + 1] * view.steps[d + 1];
  return view;
}

Array Array::broadcast(IntRef shape) const {
  Array view = *this;
  if (is_uniform()) return view;
  view.sizes = shape;
  view.steps = Ints(shape.size(), 0);
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != 1) view.steps[d + shape.size() - sizes.size()] = steps[d];
  }
  return view;
}

Array Array::as_integers() const {
  Array view = *this;
  if (in_memory()) view.element = integers_of_size(itemsize(dtype()));
  return view;
}

Array Array::parts() const {
  if (!in_memory() || !is_complex(dtype())) return padded(1);
  Array view = with_dim(-1, 2);
  view.element = element_of(real_dtype(dtype()));
  for (int64_t& step : view.steps) step *= 2;
  view.steps.back() = 1;
  return view;
}

bool Array::is_packed() const {
  if (reinterpret_cast<uintptr_t>(data) % 16 != 0 || !can_merge(0, rank())) return false;
  return count() <= 1 || merged(0, rank()).step(0) == 1;
}

bool Array::can_merge(int64_t first, int64_t count) const {
  if (is_uniform() || this->count() == 0) return true;
  const int64_t* inner = nullptr;
  for (size_t d = axis(first) + count; d-- > axis(first);) {
    if (sizes[d] == 1) continue;
    if (inner != nullptr && steps[d] != *inner * steps[inner - sizes.data()]) return false;
    inner = &sizes[d];
  }
  return true;
}

Array Array::merged(int64_t first, int64_t count) const {
  if (is_uniform()) return *this;
  if (!can_merge(first, count)) return converted(dtype()).merged(first, count);
  const auto start = static_cast<int64_t>(axis(first));
  Array view = without_dims(start, count).with_dim(start);
  for (int64_t d = start; d < start + count; ++d) {
    view.sizes[start] *= sizes[d];
    if (sizes[d] != 1) view.steps[start] = steps[d];
  }
  return view;
}

Array Array::converted(DType dtype) const {
  Array result = temporary(sizes, dtype);
  copy(result, *this);
  return result;
}

}  // namespace sampan::gpu
