// The triangular routines where blocking ends: on one small matrix, or on a batch of them with a
// matrix in each lane of a vector. All read only the lower triangle, unless told `upper`.
#pragma once

#include "backends/cpu/linalg/matrix.h"

namespace sampan::cpu {

struct Triangle {
  bool upper = false;
  /// The diagonal counts as ones.
  bool unit = false;
};

/// Overwrites x with the solution of a X = x.
template <class T>
void solve_unblocked(const Matrix<T>& a, const Matrix<T>& x, Triangle triangle);

/// Overwrites the lower triangle with its Cholesky factor. A pivot that is not positive leaves a
/// zero or a NaN on the diagonal.
template <class T>
void factor_unblocked(const Matrix<T>& a);

/// Whether the routines below, which are for real matrices, suit a batch.
inline bool suits_lanes(int64_t count, int64_t rows, int64_t columns) {
  return count >= 4 && rows > 0 && rows <= 24 && columns <= 32;
}

template <class T>
void solve_in_lanes(const Stack<T>& a, const Stack<T>& x, Triangle triangle);

template <class T>
void factor_in_lanes(const Stack<T>& a, const Stack<T>& factors);

/// LU with partial pivoting, in LAPACK's form. A matrix that is not finite gives NaN.
template <class T>
void eliminate_in_lanes(const Stack<T>& a, const Stack<T>& factors, int32_t* pivots);

/// Returns false if a diagonal has a zero or an infinity.
template <class T>
bool invert_factored_in_lanes(const Stack<T>& factors, const Stack<T>& inverses);

}  // namespace sampan::cpu
