// Walks several strided arrays together, in as few and as long runs as their layouts allow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "sampan/tensor.h"

namespace sampan::cpu {

/// A borrowed strided array: a tensor, or any other layout over its memory.
struct Array {
  Array(const Tensor& tensor)
      : Array(const_cast<void*>(tensor.data()), tensor.dtype(), tensor.extents(), tensor.steps()) {}
  Array(void* data, DType dtype, IntRef extents, IntRef steps)
      : data(static_cast<std::byte*>(data)), dtype(dtype), extents(extents), steps(steps) {}

  std::byte* data;
  DType dtype;
  IntRef extents;
  IntRef steps;
};

/// Rows of elements. Steps count elements, and are 0 along a broadcast dimension.
struct Plane {
  std::byte* data;
  DType dtype;
  int64_t step;
  int64_t row_step;

  /// The plane that starts at the given element of this one.
  Plane at(int64_t row, int64_t column) const {
    return {data + (row * row_step + column * step) * itemsize(dtype), dtype, step, row_step};
  }
  /// Whether this many rows of this length form one contiguous run.
  bool is_packed(int64_t rows, int64_t length) const {
    return (step == 1 || length == 1) && (rows == 1 || row_step == length);
  }
  /// Whether neighbours in memory lie in the same column rather than the same row.
  bool is_transposed() const { return step > 1 && row_step == 1; }
};

inline constexpr size_t kMaxArrays = 6;

/// `rows` runs of `length` elements, with one plane for each array of an Iterator.
struct Block {
  std::array<Plane, kMaxArrays> planes;
  int64_t rows;
  int64_t length;
};

class Iterator {
 public:
  /// The other arrays broadcast to the first, whose order in memory is the order of the walk.
  explicit Iterator(Span<Array> arrays);

  int64_t count() const { return count_; }

  /// Covers every element once, on the pool if there are more than `grain`. Where blocks are cut
  /// depends on the thread count.
  void for_each(int64_t grain, FunctionRef<void(const Block&)> body) const;
  /// Covers the elements from `begin` to `end` of the walk, in order, on this thread.
  void walk(int64_t begin, int64_t end, FunctionRef<void(const Block&)> body) const;

 private:
  struct Dim {
    int64_t extent;
    std::array<int64_t, kMaxArrays> steps;
  };

  void merge_dims();
  void choose_rows();

  /// Innermost first; at least two.
  SmallVector<Dim, 5> dims_;
  SmallVector<Plane, kMaxArrays> origins_;
  int64_t count_ = 1;
};

}  // namespace sampan::cpu
