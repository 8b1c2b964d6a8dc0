// What the kernels of linear algebra share. Elements are real or complex, and a stack has one batch
// dimension.
#pragma once

#include <vector>

#include "backends/gpu/kernel.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu {

/// A matrix with no longer side is the work of one block.
inline constexpr int64_t kSmallSide = 64;

inline Array stacked(const Array& matrices) { return matrices.merged(0, matrices.rank() - 2); }
inline Array rows_from(const Array& m, int64_t i) { return m.narrowed(-2, i, m.size(-2) - i); }
inline Array columns_from(const Array& m, int64_t j) { return m.narrowed(-1, j, m.size(-1) - j); }
inline Array corner(const Array& m, int64_t rows, int64_t columns) {
  return m.narrowed(-2, 0, rows).narrowed(-1, 0, columns);
}
Array diagonal_of(const Array& matrices);

/// An uninitialised stack that lies by columns.
inline Array by_columns(int64_t count, int64_t rows, int64_t columns, DType dtype) {
  return Array::temporary({count, columns, rows}, dtype).transposed();
}

/// float64 or complex128.
constexpr DType widest(DType dtype) {
  return is_complex(dtype) ? DType::Complex128 : DType::Float64;
}

/// apply(), in the widest dtype of the output and the first input.
void calculate(Function function, const Array& out, Span<Array> inputs);
/// The same elements if they are real, or else a temporary.
Array conjugated(const Array& x);
void fill_identity(const Array& out);
/// x, with zeros above the diagonal.
void keep_lower(const Array& out, const Array& x);
/// multiply(), for complex matrices too.
void multiply_matrices(const Array& out, const Array& left, const Array& right,
                       const Array& addend = {});

/// The largest magnitude in each matrix, or NaN, as float64 matrices of one element.
Array peaks_of(const Array& matrices);
/// Makes NaN of each matrix whose peak is not finite.
void spoil(const Array& matrices, const Array& peaks);
/// Copies, but with zeros for each matrix whose peak is not finite.
void copy_finite(const Array& out, const Array& matrices, const Array& peaks);

/// Waits for a contiguous array.
template <class T>
std::vector<T> fetch(const Array& array) {
  std::vector<T> values(array.count());
  accel::Workspace::current().stream().download(values.data(), array.data,
                                                values.size() * sizeof(T));
  return values;
}
/// A stack of matrices of one element.
Array send(const std::vector<double>& values);

/// The vendor's solver if it suits the matrices, which are few and large; else null.
SolverLibrary* solver_for(const Array& matrices);

/// Of a stack. `q` may be absent.
void factor_qr(const Array& q, const Array& r, const Array& matrices);

}  // namespace sampan::gpu
