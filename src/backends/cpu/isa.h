#pragma once

#include <cstdint>

namespace sampan::cpu {

/// The baseline is SSE4 on x86 and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

/// The best instruction set of this processor, or the one in SAMPAN_ISA if that is lower.
Isa isa();

/// "avx512", "avx2" or "baseline".
const char* isa_name();

/// Data cache sizes in bytes: l1 and l2 of one core, l3 of all that share it.
struct CacheSizes {
  int64_t l1;
  int64_t l2;
  int64_t l3;
};
const CacheSizes& cache_sizes();

}  // namespace sampan::cpu
