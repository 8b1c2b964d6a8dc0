// Compiled kernels, kept between runs in SAMPAN_CACHE_DIR, or else in the user's cache folder.
// Any number of processes may share it. It only saves time, so no failure here is an error.
#pragma once

#include <optional>
#include <string>

namespace sampan::gpu {

/// None unless an undamaged entry has exactly this key.
std::optional<std::string> read_cached(const std::string& key);
void write_cached(const std::string& key, const std::string& binary);

}  // namespace sampan::gpu
