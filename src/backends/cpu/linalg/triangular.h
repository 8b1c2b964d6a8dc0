#pragma once

#include "backends/cpu/linalg/unblocked.h"

namespace sampan::cpu {

/// Overwrites x with the solution of a X = x, on the pool if it is free.
template <class T>
void solve_triangular(const Matrix<T>& a, const Matrix<T>& x, Triangle triangle);

/// The same for each matrix of the contiguous tensor x, with a or its transpose.
void solve_triangular(const Tensor& a, bool transposed, const Tensor& x, Triangle triangle);

}  // namespace sampan::cpu
