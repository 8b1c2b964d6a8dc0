// What the rules of linear algebra are written with.
#pragma once

#include <string_view>

#include "ops/batch.h"
#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/index.h"
#include "sampan/ops/reduction.h"
#include "schema/linalg.h"

namespace sampan::op::linalg {

/// At least two dimensions, of any dtype.
void require_stack(const Tensor& tensor, std::string_view name = "the input");
/// The same, and float32, float64 or complex.
void require_matrices(const Tensor& tensor, std::string_view name = "the input");
void require_square(const Tensor& tensor, std::string_view name = "the input");
/// Checks the system `a X = b`, or `X a = b`, apart from the shape of a.
void require_system(const Tensor& a, const Tensor& b, bool left = true);
/// Whether b stands for vectors in `a X = b`.
bool holds_vectors(const Tensor& a, const Tensor& b);

inline ShapeRef batch_shape(const Tensor& matrices) { return matrices.shape().drop_last(2); }
Shape with_batch(ShapeRef batch, ShapeRef sizes);
inline SymInt shorter_side(const Tensor& m) { return std::min(m.size(-2), m.size(-1)); }
/// The layout that LAPACK writes.
Layout by_columns(ShapeRef batch, SymInt rows, SymInt columns, DType dtype);
double epsilon(DType dtype);

/// A product that autocast leaves alone.
Tensor times(const Tensor& a, const Tensor& b);
inline Tensor transposed(const Tensor& matrices) { return transpose(matrices, -2, -1); }
inline Tensor diagonals(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }
inline Tensor as_rows(const Tensor& vectors) { return unsqueeze(vectors, -2); }
inline Tensor as_columns(const Tensor& vectors) { return unsqueeze(vectors, -1); }
/// One identity matrix, with the shape, dtype and device of those in `like`.
Tensor identity_like(const Tensor& like);
Tensor diagonal_mask(SymInt n, Device device);
Tensor diagonal_matrices(const Tensor& vectors);
/// The Hermitian matrix with this lower triangle, and the real part of this diagonal.
Tensor mirror_lower(const Tensor& matrices);
/// The largest along the last dimension of values that are not negative, or 0 if there are none.
Tensor largest(const Tensor& values);
/// What stands for a result that was not asked for.
inline Tensor nothing(const Tensor& like) { return new_empty(like, {0}); }

/// The X of `a X = b` or of `X a = b`. A zero on the diagonal is not an error.
Tensor solve_left(const Tensor& a, const Tensor& b, bool upper, bool unit = false);
Tensor solve_right(const Tensor& a, const Tensor& b, bool upper, bool unit = false);

/// `solve(b)`. Where a is a single matrix, a batch of b becomes the columns of one problem.
template <class Solve>
Tensor solve_batch(const Tensor& a, const Tensor& b, const Solve& solve) {
  if (a.dim() > 2 || b.dim() == 2) return solve(b);
  const Tensor rows_first = movedim(b, {-2}, {0});
  return movedim(unflatten(solve(flatten(rows_first, 1)), 1, rows_first.shape().drop_first(1)), {0},
                 {-2});
}

}  // namespace sampan::op::linalg
