// The environment's settings for a device's streams.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/accelerator.h"

namespace sampan::accel {

/// None if the variable is not set. Throws unless it is decimal digits that fit in 63 bits.
std::optional<uint64_t> read_number(const std::string& variable);

/// The bytes that a stream reserves for scratch in each tier.
struct ScratchSizes {
  uint64_t fast = 0;
  uint64_t global = 0;
};

/// One for each stream. Throws, naming the variable, for what the device cannot give.
std::vector<ScratchSizes> read_stream_settings(const Properties& device);

/// Warns of each variable for a stream that does not exist.
void warn_of_unused_settings(int64_t stream_count);

}  // namespace sampan::accel
