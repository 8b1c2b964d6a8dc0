// The matrices that the linear-algebra kernels work on, and what all of those kernels share.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "backends/cpu/matrices.h"
#include "core/function_ref.h"
#include "core/matrix_errors.h"
#include "sampan/tensor.h"

namespace sampan {
template <class T>
inline constexpr DType kDTypeOf<std::complex<T>> = kDTypeOf<Complex<T>>;
}

namespace sampan::cpu {

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

template <class T>
using RealOf = decltype(std::real(T()));

/// Calls `f(T())` for the element type of a float32, float64 or complex dtype.
template <class F>
void visit_field(DType dtype, const F& f) {
  if (dtype == DType::Float32) return f(float());
  if (dtype == DType::Float64) return f(double());
  if (dtype == DType::Complex64) return f(std::complex<float>());
  f(std::complex<double>());
}

/// A borrowed matrix. Those that are written have contiguous rows or contiguous columns.
template <class T>
struct Matrix {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  /// It stands for the conjugates of what is stored. Only matrices that are read may say so.
  bool conjugated = false;

  static Matrix by_rows(T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns, 1};
  }
  static Matrix by_columns(T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, 1, rows};
  }

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {&(*this)(row, column), height, width, row_stride, column_stride, conjugated};
  }
  /// Everything from (row, column) on.
  Matrix from(int64_t row, int64_t column) const {
    return block(row, column, rows - row, columns - column);
  }
  Matrix row_range(int64_t first, int64_t count) const { return block(first, 0, count, columns); }
  Matrix column_range(int64_t first, int64_t count) const { return block(0, first, rows, count); }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride, conjugated}; }
  Matrix conjugate() const { return {data, rows, columns, row_stride, column_stride, !conjugated}; }
  Matrix upside_down() const {
    return {&(*this)(rows - 1, 0), rows, columns, -row_stride, column_stride, conjugated};
  }
  MatrixView<T> view() const { return {data, row_stride, column_stride}; }
};

inline IntRef batch_of(const Tensor& matrices) { return matrices.extents().drop_last(2); }

/// The matrices of a tensor, with its leading dimensions broadcast to `batch`.
template <class T>
class Stack {
 public:
  Stack(const Tensor& tensor, IntRef batch, bool transposed = false)
      : matrices_(tensor, batch, transposed),
        rows(tensor.extent(transposed ? -1 : -2)),
        columns(tensor.extent(transposed ? -2 : -1)) {
    for (const int64_t size : batch) count *= size;
  }
  explicit Stack(const Tensor& tensor) : Stack(tensor, batch_of(tensor)) {}
  static Stack output(const Tensor& tensor) {
    tensor.mutable_data();
    return Stack(tensor);
  }

  Matrix<T> operator[](int64_t index) const {
    const MatrixView<T> view = matrices_[index];
    return {const_cast<T*>(view.data), rows, columns, view.row_stride, view.column_stride};
  }

 private:
  Matrices<T> matrices_;

 public:
  int64_t rows;
  int64_t columns;
  int64_t count = 1;
};

enum class Into : uint8_t { kAssign, kAdd, kSubtract };

/// c = a b, c += a b or c -= a b, on the pool if it is free.
template <class T>
void multiply(const Matrix<T>& c, Into into, const Matrix<T>& a, const Matrix<T>& b);

template <class T>
void copy_matrix(const Matrix<T>& to, const Matrix<T>& from);

template <class T>
void fill_matrix(const Matrix<T>& matrix, T diagonal, T elsewhere);

template <class T>
void clear_above_diagonal(const Matrix<T>& matrix);

/// Whether a run of elements is free of NaN and infinity.
template <class T>
bool all_finite(const T* data, int64_t count);

template <class T>
T not_a_number() {
  return T(1) * RealOf<T>(NAN);
}

/// The first zero on the diagonal, counted from 1, or 0.
template <class T>
int32_t first_zero_pivot(const Matrix<T>& matrix) {
  for (int64_t i = 0; i < std::min(matrix.rows, matrix.columns); ++i) {
    if (matrix(i, i) == T(0)) return static_cast<int32_t>(i + 1);
  }
  return 0;
}

/// Covers a batch with ranges. Threads share the batch where it has enough matrices, and otherwise
/// are left free for the work inside each. `cost` is about the multiply-adds of one matrix.
void for_batch(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace sampan::cpu
