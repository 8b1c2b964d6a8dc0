// Moving elements between layouts and dtypes.
//
// A float becomes an integer by truncation and then wraps. NaN, and a value beyond int32 (int64 for
// that dtype), give the lowest int32 (int64) before wrapping.
#pragma once

#include <cstdint>

#include "backends/cpu/iterator.h"
#include "sampan/tensor.h"

namespace sampan::cpu {

/// Converts n contiguous elements, on this thread. The two must not overlap.
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t n);
/// Converts `rows` runs of `length` elements, on this thread.
void convert(const Plane& to, const Plane& from, int64_t rows, int64_t length);

/// Reads n elements of any dtype, `step` elements apart, into a contiguous buffer.
template <class T>
void load_run(T* to, const void* from, DType dtype, int64_t step, int64_t n) {
  convert({reinterpret_cast<std::byte*>(to), kDTypeOf<T>, 1, 0},
          {static_cast<std::byte*>(const_cast<void*>(from)), dtype, step, 0}, 1, n);
}

/// The reverse of load_run.
template <class T>
void store_run(void* to, DType dtype, int64_t step, const T* from, int64_t n) {
  convert({static_cast<std::byte*>(to), dtype, step, 0},
          {reinterpret_cast<std::byte*>(const_cast<T*>(from)), kDTypeOf<T>, 1, 0}, 1, n);
}

/// Broadcasts and converts, on the pool. The two are the same elements or do not overlap.
void copy(const Array& to, const Array& from);
void fill(const Array& to, Scalar value);

/// Writes a number as one element of `dtype`.
void store_scalar(void* to, DType dtype, Scalar value);

/// `tensor` itself if it is undefined, or contiguous and of `dtype`; else a copy that is.
Tensor contiguous_as(const Tensor& tensor, DType dtype);

/// Lets a kernel write contiguous elements of `dtype`, whatever the output's layout and dtype: into
/// the output itself where that fits, else into an uninitialised temporary that commit() copies.
class StagedOutput {
 public:
  /// An undefined output gives null data.
  StagedOutput(const Tensor& output, DType dtype);

  const Tensor& tensor() const { return staged_; }
  template <class T>
  T* data() const {
    return staged_.defined() ? staged_.mutable_data<T>() : nullptr;
  }
  void commit() const {
    if (!staged_.is(output_)) copy(output_, staged_);
  }

 private:
  Tensor output_;
  Tensor staged_;
};

}  // namespace sampan::cpu
