#include "backends/gpu/switches.h"

#include "backends/gpu/driver.h"
#include "runtime/device/platform.h"

namespace sampan::gpu {

std::atomic<bool> allow_tf32 = false;
std::atomic<bool> cudnn_allows_tf32 = true;
std::atomic<bool> cudnn_enabled = true;

int cudnn_version() {
  accel::Platform* const platform = accel::find_platform(DeviceType::Cuda);
  if (platform->count() == 0) return 0;
  accel::Runtime& runtime = platform->runtime(-1);
  const std::lock_guard lock(runtime.mutex);
  ConvolutionLibrary* const library = static_cast<Driver&>(runtime.accelerator()).convolutions();
  return library != nullptr ? library->version() : 0;
}

}  // namespace sampan::gpu
