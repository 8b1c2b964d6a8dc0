#pragma once

#include "sampan/op.h"

namespace sampan {

/// execute(), for tensors that a kernel may not understand. Inputs with a conj or neg bit are
/// copied first unless the operation takes the bits, and operations that are linear run on the
/// parts of complex tensors. Every device gets both, and nothing above it needs to know.
Tensors execute_with_fallbacks(const Call& call);

}  // namespace sampan
