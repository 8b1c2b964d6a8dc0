#pragma once

#include "runtime/device/platform.h"

namespace sampan::gpu {

/// Runs the kernels that all GPUs share. A driver adds discover() and an open() that makes a
/// Driver.
class GpuPlatform : public accel::Platform {
 public:
  using Platform::Platform;

  bool accepts(const Call& call) override;
  void run(const Call& call, Outputs outputs, accel::Workspace& workspace) override;
};

bool register_platform(GpuPlatform* platform) noexcept;

}  // namespace sampan::gpu
