// GPUs and plug-in devices. Operations on their tensors are queued, and return at once.
#pragma once

#include <cstdint>
#include <string>

#include "sampan/device.h"

namespace sampan {

/// How many accelerators of the type there are: 0 without a driver, and for the CPU.
int device_count(DeviceType type);

/// Makes it the one that this thread means by a device of its type without an index.
void set_device(Device device);

/// Waits for all of the device's work, and throws for any bad value that a kernel met.
void synchronize(Device device);

/// Seeds the generator of every accelerator of the type.
void manual_seed(DeviceType type, uint64_t seed);

/// Loads a shared library that was built against sampan/plugin.h.
DeviceType load_plugin(const std::string& path);

}  // namespace sampan
