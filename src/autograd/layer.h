#pragma once

#include "core/function_ref.h"
#include "sampan/op.h"

namespace sampan::autograd {

using Below = FunctionRef<Tensors(const Call&)>;

/// Runs a call through `below`, and gives its results their history.
Tensors record(const Call& call, Below below);

}  // namespace sampan::autograd
