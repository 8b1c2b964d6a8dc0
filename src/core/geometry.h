// Arithmetic on dimensions, shapes and strides, for shape rules and kernels alike.
#pragma once

#include <cstdint>

#include "sampan/tensor.h"

namespace sampan {

/// Turns a dimension that may count from the end into an index. Rank 0 accepts 0 and -1.
int64_t wrap_dim(int64_t dim, int64_t rank);

/// A set of dimensions.
class DimSet {
 public:
  /// Wraps each and refuses repeats. As in reductions, an empty list means all.
  DimSet(IntRef dims, int64_t rank);
  bool contains(size_t dim) const { return ((bits_ >> dim) & 1U) != 0; }

 private:
  uint64_t bits_ = 0;
};

Shape broadcast_shapes(ShapeRef a, ShapeRef b);
bool broadcasts_to(ShapeRef from, ShapeRef to);

/// The dimensions of a layout from the outermost in memory to the innermost.
Ints stride_order(const Layout& layout);
/// No gaps, with the dimensions nested in `order`, outermost first.
Layout dense_layout(ShapeRef shape, IntRef order, DType dtype);
/// `format` must not be Preserve.
Layout dense_layout(ShapeRef shape, MemoryFormat format, DType dtype);
/// The layout of a copy of `tensor`. Preserve keeps the order of its strides.
Layout layout_like(const Tensor& tensor, DType dtype, MemoryFormat format = MemoryFormat::Preserve);
/// ChannelsLast or ChannelsLast3d if the strides are ordered so and not contiguous, else
/// Contiguous.
MemoryFormat suggested_format(const Tensor& tensor);

/// Whether the elements fill a range of storage exactly once, in any order of dimensions.
bool is_dense(const Layout& layout);
/// Whether no two elements can share an address. Rare interleaved layouts are answered no.
bool is_disjoint(const Layout& layout);
/// Whether the two visit their elements in the same steps: equal shapes, and equal strides
/// wherever the size is not 1.
bool same_steps(const Layout& a, const Layout& b);
/// The number of storage elements from the first element to just past the last.
SymInt reach(ShapeRef shape, ShapeRef strides);

enum class Overlap : uint8_t {
  None,
  /// Each position of both is the same address.
  Same,
  /// The address ranges intersect; the elements themselves may or may not.
  Partial,
};
Overlap overlap(const Tensor& a, const Tensor& b);

/// The bytes of storage that a layout needs, offset included. Throws if a size is negative.
SymInt bytes_needed(const Layout& layout);

}  // namespace sampan
