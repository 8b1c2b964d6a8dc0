#include "backends/gpu/switches.h"

#include "backends/gpu/driver.h"
#include "runtime/device/platform.h"

namespace sampan::gpu {

std::atomic<bool> allow_tf32 = false;
std::atomic<bool> cudnn_allows_tf32 = true;
std::atomic<bool> cudnn_enabled = true;

bool has_cudnn() {
  accel::Platform* const platform = accel::find_platform(DeviceType::Cuda);
  if (platform->count() == 0) return false;
  accel::Runtime& runtime = platform->runtime(-1);
  const std::lock_guard lock(runtime.mutex);
  return static_cast<Driver&>(runtime.accelerator()).convolutions() != nullptr;
}

}  // namespace sampan::gpu
