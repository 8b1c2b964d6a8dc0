#include "runtime/device/platform.h"
#include "sampan/accelerator.h"

namespace sampan {

int device_count(DeviceType type) {
  accel::Platform* platform = accel::find_platform(type);
  return platform == nullptr ? 0 : platform->count();
}

void set_device(Device device) {
  const Device found = accel::runtime_of(device).device;
  accel::find_platform(found.type)->set_current(found.index);
}

void synchronize(Device device) { accel::runtime_of(device).synchronize(); }

void manual_seed(DeviceType type, uint64_t seed) {
  if (accel::Platform* platform = accel::find_platform(type)) platform->manual_seed(seed);
}

}  // namespace sampan
