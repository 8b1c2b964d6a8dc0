#pragma once

#include "sampan/tensor.h"

namespace sampan {

/// Overwrites `target` with `source`, which may share its memory.
void write(const Tensor& target, const Tensor& source, bool non_blocking = false);

/// Throws if several elements of `target` are one place in memory, as after expand().
void require_distinct_elements(const Tensor& target);

}  // namespace sampan
