#pragma once

#include "runtime/device/platform.h"

namespace sampan::accel {

/// Sends every operation on the platform's devices through its kernels. A fused operation that it
/// does not accept runs as its composite, and a primitive on the CPU. Returns the platform.
Platform* install_kernels(Platform* platform) noexcept;

/// Runs `queue` inside a Workspace on the current stream, for work that reads and writes the given
/// tensors.
void with_workspace(Device device, std::string_view operation, Span<Tensor> read,
                    Span<Tensor> written, FunctionRef<void()> queue);

}  // namespace sampan::accel
