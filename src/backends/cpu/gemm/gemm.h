#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace sampan::cpu {

/// A matrix in memory. Strides count elements; a stride of zero repeats a row or a column.
template <class T>
struct MatrixView {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The part that starts at (row, column). An absent matrix stays absent.
  MatrixView from(int64_t row, int64_t column) const {
    return {data == nullptr ? nullptr : at(row, column), row_stride, column_stride};
  }
  MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

/// c = alpha * a * b + addend, for float or double: a is m by k, b is k by n, and c has contiguous
/// rows. The order of every sum depends on sizes and strides alone, never on the thread count.
template <class T>
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<T> a;
  MatrixView<T> b;
  T* c = nullptr;
  int64_t c_stride = 0;
  /// Optional. {bias, 0, 1} is a bias by column, {bias, 1, 0} by row, {c, c_stride, 1} accumulates.
  MatrixView<T> addend = {};
  T alpha = 1;
  /// Optional: b as pack_matrix left it. It saves time and changes no bit of the result.
  const T* packed_b = nullptr;
};

/// On the thread pool.
template <class T>
void gemm(const Gemm<T>& product);

/// `count` products that differ only in their pointers, on the thread pool.
template <class T>
void gemm_batched(int64_t count, FunctionRef<Gemm<T>(int64_t index)> product);

/// On the calling thread, for use inside a task.
template <class T>
void gemm_serial(const Gemm<T>& product);

/// Whether this product would read packed_b. Skinny ones read b where it lies.
template <class T>
bool uses_packed_b(const Gemm<T>& product);

/// How many elements pack_matrix writes.
template <class T>
int64_t packed_size(int64_t k, int64_t n);

/// Rearranges the k by n matrix b for Gemm::packed_b. `packed` lies on a 64-byte boundary.
template <class T>
void pack_matrix(MatrixView<T> b, int64_t k, int64_t n, T* packed);

}  // namespace sampan::cpu
