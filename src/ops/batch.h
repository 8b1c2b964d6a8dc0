// Rules that run an operation on a batch of arguments at once, for vmap. A batched argument has
// the batch as an extra first dimension, and so must every result. A rule may return no results,
// and vmap then loops.
#pragma once

#include "sampan/op.h"

namespace sampan {

class Batch {
 public:
  Batch(SymInt size, Span<Tensor> slots, Span<bool> batched)
      : size_(size), slots_(slots), batched_(batched) {}

  SymInt size() const { return size_; }

  // Each takes one of the call's own tensor arguments.
  bool has(const Tensor& argument) const { return batched_[&argument - slots_.data()]; }
  /// The number of dimensions that the caller sees.
  int64_t rank(const Tensor& argument) const { return argument.dim() - (has(argument) ? 1 : 0); }
  /// With the batch dimension, repeated if the argument has none.
  Tensor expanded(const Tensor& argument) const;
  /// Ready to broadcast against a batch of tensors of `rank` dimensions.
  Tensor aligned(const Tensor& argument, int64_t rank) const;

  /// `shape` with the batch in front.
  Shape prefixed(ShapeRef shape) const;

 private:
  SymInt size_;
  Span<Tensor> slots_;
  Span<bool> batched_;
};

/// `broadcast`, which pointwise operations have unasked: the arguments broadcast together, at least
/// in the leading dimensions, and no other argument names a dimension.
Tensors batch_broadcast(const Call& call, const Batch& batch);

/// `prepend`: every tensor gets the batch dimension, and those that the arguments called dim, dims,
/// dim1, dim2 or dimension name move along by one.
Tensors batch_prepend(const Call& call, const Batch& batch);

/// `fold`: the tensors and the results all start with one batch dimension, which takes in vmap's.
Tensors batch_fold(const Call& call, const Batch& batch);

}  // namespace sampan
