// What the rules of collectives share with the collectives that are not operations.
#pragma once

#include "sampan/distributed.h"

namespace sampan::distributed {

/// There must be some, all of one dtype and on one device.
void require_alike(Span<Tensor> tensors);
void require_reducible(DType dtype, ReduceOp op);

/// Views of `joined`, which holds tensors of these shapes as _comm_all_reduce joins them.
Tensors take_apart(const Tensor& joined, Span<ShapeRef> shapes);
Tensors take_apart(const Tensor& joined, Span<Tensor> like);

}  // namespace sampan::distributed
