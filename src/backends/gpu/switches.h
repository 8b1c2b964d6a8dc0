// What a program can choose about the vendors' libraries.
#pragma once

#include <atomic>

namespace sampan::gpu {

/// Whether float32 products and cuDNN's convolutions may round their operands to TF32, for the
/// tensor cores.
extern std::atomic<bool> allow_tf32;
extern std::atomic<bool> cudnn_allows_tf32;
extern std::atomic<bool> cudnn_enabled;

/// 0 unless there is a GPU, and cuDNN for the current one.
int cudnn_version();

}  // namespace sampan::gpu
