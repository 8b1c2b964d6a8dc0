#pragma once

#include <string_view>

namespace sampan::gpu {

/// The file of kernels/ or ../formulas/ with this name before its extension.
std::string_view kernel_text(std::string_view name);

}  // namespace sampan::gpu
