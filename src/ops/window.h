// Strided windows on a vector, through which any view of a tensor can be differentiated.
#pragma once

#include "sampan/tensor.h"

namespace sampan {

/// Throws unless the window lies within the last dimension of `vector`.
void check_window(const Tensor& vector, ShapeRef shape, ShapeRef strides, SymInt offset);

/// Zeros with the dtype and device of `like`, which take no memory.
Tensor broadcast_zeros(const Tensor& like, ShapeRef shape);

/// A vector of `length` zeros with `values` added into a window of it: the adjoint of _window().
Tensor scatter_window(const Tensor& values, SymInt length, ShapeRef strides, SymInt offset);

/// The vector that the memory of `tensor` would be if it had `strides`; zero in the gaps.
Tensor lay_flat(const Tensor& tensor, ShapeRef strides);

/// A complex layout as a real one with the parts as its last dimension; any other as it is.
Layout real_layout(Layout layout);

/// Where a view lies in its base. Its functions apply to any tensors of those two shapes.
class Placement {
 public:
  Placement(const Tensor& view, const Tensor& base);

  /// The part of `whole` that the view covers.
  Tensor read(const Tensor& whole) const;
  /// Zeros with `part` added there: the adjoint of read().
  Tensor spread(const Tensor& part) const;
  /// A copy of `whole` with `part` there.
  Tensor replace(const Tensor& whole, const Tensor& part) const;

 private:
  /// A tensor as real numbers in memory, so that a view may differ from its base in dtype and bits.
  struct Stored {
    explicit Stored(const Tensor& tensor);
    Tensor encode(const Tensor& values) const;
    /// The values of a tensor like this one at `start` in `flat`.
    Tensor decode(const Tensor& flat, SymInt start) const;

    Layout layout;
    bool complex;
    bool conjugated;
    bool negated;
  };

  Stored base_;
  Stored view_;
  SymInt start_;
};

}  // namespace sampan
