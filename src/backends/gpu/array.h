// What a kernel is given: a strided view of device memory, or something that stands for one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/gpu/codes.h"
#include "sampan/tensor.h"

namespace sampan::gpu {

/// Borrows its memory. Dimensions count from 0, or from the end if negative.
struct Array {
  Array() = default;
  /// An undefined tensor is absent, and one on the host is a number.
  Array(const Tensor& tensor);
  static Array number(Scalar value);
  /// Each element is `first` plus its offset under the given steps.
  static Array positions(IntRef sizes, IntRef steps, int64_t first = 0);
  /// Uninitialised and contiguous, in the scratch of the current workspace.
  static Array temporary(IntRef sizes, DType dtype);

  bool present() const { return element != Element::Absent; }
  bool in_memory() const { return element < Element::Absent; }
  /// For a number, the widest of its category.
  DType dtype() const;
  int64_t rank() const { return std::ssize(sizes); }
  int64_t size(int64_t dim) const { return sizes[axis(dim)]; }
  int64_t step(int64_t dim) const { return steps[axis(dim)]; }
  int64_t count() const;

  // Views. Those of an absent array or a number are itself.
  Array narrowed(int64_t dim, int64_t start, int64_t length) const;
  Array reversed(int64_t dim) const;
  Array transposed(int64_t first = -2, int64_t second = -1) const;
  /// With a dimension that repeats, in front of `dim`.
  Array with_dim(int64_t dim, int64_t size = 1) const;
  /// With `count` more dimensions of size 1 at the end.
  Array padded(int64_t count) const;
  /// The first element along each of `count` dimensions, which go.
  Array without_dims(int64_t first, int64_t count = 1) const;
  /// `dim` as two, of which the outer has the given size.
  Array split(int64_t dim, int64_t outer) const;
  Array broadcast(IntRef shape) const;
  /// The same bits as integers, which copies keep exactly. Not for complex128.
  Array as_integers() const;
  /// Real, with one more dimension: the two parts of a complex element, or a real one alone.
  Array parts() const;

  /// Contiguous, and aligned as the vendors' libraries need.
  bool is_packed() const;
  bool can_merge(int64_t first, int64_t count) const;
  /// `count` dimensions as one; a temporary copy if no view can be.
  Array merged(int64_t first, int64_t count) const;
  /// A temporary copy.
  Array converted(DType dtype) const;

  std::byte* data = nullptr;
  Element element = Element::Absent;
  Ints sizes;
  Ints steps;
  /// A number's value, or the first position.
  Scalar value;

 private:
  size_t axis(int64_t dim) const { return static_cast<size_t>(dim < 0 ? dim + rank() : dim); }
  bool is_uniform() const { return !in_memory() && element != Element::Position; }
  void advance(int64_t elements);
};

Ints contiguous_steps(IntRef sizes);

/// The type that kernels compute in for elements of a dtype: float32, float64 or int64.
constexpr DType kernel_dtype(DType dtype) {
  return is_inexact(dtype) ? compute_dtype(real_dtype(dtype)) : DType::Int64;
}

}  // namespace sampan::gpu
