#pragma once

#include "core/loop.h"

namespace sampan::gpu {

/// Turns the compiler's fused loops into kernel text.
LoopCompiler loop_compiler() noexcept;

}  // namespace sampan::gpu
