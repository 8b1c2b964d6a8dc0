#pragma once

#include <atomic>

namespace sampan::gpu {

/// Whether float32 products may round their operands to TF32, for the tensor cores.
extern std::atomic<bool> allow_tf32;

}  // namespace sampan::gpu
