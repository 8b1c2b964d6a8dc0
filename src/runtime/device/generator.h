#pragma once

#include "sampan/device.h"
#include "sampan/generator.h"

namespace sampan::accel {

/// `given`, or in place of the default generator the one that the device has.
Generator generator_on(Device device, const Generator& given = {});

}  // namespace sampan::accel
