#pragma once

#include <optional>

#include "sampan/device.h"

namespace sampan::python {

/// Where this thread's Python code makes tensors that are given no device, if it has chosen.
std::optional<Device> default_device();

}  // namespace sampan::python
