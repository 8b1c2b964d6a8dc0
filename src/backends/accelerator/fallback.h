// Running on the CPU a primitive that a device has no kernel for.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/device/runtime.h"
#include "sampan/op.h"

namespace sampan::accel {

void run_on_cpu(const Call& call, Outputs outputs, Stream& stream);

/// How often each operation has fallen back, on any device.
std::map<std::string, uint64_t> fallback_counts();
void reset_fallback_counts();
/// Returns the earlier setting. SAMPAN_CPU_FALLBACK=0 forbids it from the start.
bool allow_fallback(bool allowed);

}  // namespace sampan::accel
