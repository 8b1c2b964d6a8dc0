// Mixed precision. While it is on, matrix products, convolutions and attention run in a half type,
// and losses in float32.
#pragma once

#include <optional>

#include "sampan/dtype.h"

namespace sampan {

/// This thread's half type; none while autocast is off.
std::optional<DType> get_autocast();
void set_autocast(std::optional<DType> dtype);

}  // namespace sampan
