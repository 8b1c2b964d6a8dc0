// The product under every convolution. Its left matrix is never formed: element (i, j) lies at the
// sum of two offsets, one for a pixel and one for a channel and tap, in either order.
#pragma once

#include <cstdint>

namespace sampan::cpu {

/// For i < m and columns x < n: c[targets[i] + x] = start + the sum over j < k of
/// a[rows[i] + steps[j]] * b[j * width + x]. Rows of b and c are whole vectors.
template <class T>
struct IndirectProduct {
  const T* a;
  const int64_t* rows;
  int64_t m;
  const int64_t* steps;
  int64_t k;
  const T* b;
  /// At most one panel.
  int64_t n;
  int64_t width;
  T* c;
  const int64_t* targets;
  /// One value for each column, or null to add to c.
  const T* start;
  /// Each column has its own left matrix, at a + x. n is at most one vector.
  bool lanewise = false;
  /// What follows b is needed next, and probably not in the cache.
  bool prefetch = false;
};

template <class T>
void multiply_indirect(const IndirectProduct<T>& product);

/// Elements in a vector, and in a panel of the register tile.
struct VectorShape {
  int64_t lanes;
  int64_t panel;
};
template <class T>
VectorShape vector_shape();

/// to[i] += from[i] for a whole number of vectors.
template <class T>
void add_vectors(T* to, const T* from, int64_t count);

}  // namespace sampan::cpu
