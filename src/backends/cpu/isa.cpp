#include "backends/cpu/isa.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/check.h"

namespace sampan::cpu {
namespace {

constexpr std::array kIsaNames = {"baseline", "avx2", "avx512"};

Isa best_isa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return Isa::kBaseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

Isa choose_isa() {
  const char* request = std::getenv("SAMPAN_ISA");
  if (request == nullptr || *request == '\0') return best_isa();
  const auto* name = std::find(kIsaNames.begin(), kIsaNames.end(), std::string_view(request));
  SAMPAN_CHECK(name != kIsaNames.end(), ValueError,
               "SAMPAN_ISA must be avx512, avx2 or baseline, but it is \"{}\"", request);
  return std::min(best_isa(), static_cast<Isa>(name - kIsaNames.begin()));
}

int64_t cache_size(int name, int64_t usual) {
  const int64_t size = sysconf(name);
  return size > 0 ? size : usual;
}

}  // namespace

Isa isa() {
  static const Isa kChosen = choose_isa();
  return kChosen;
}

const char* isa_name() { return kIsaNames[static_cast<size_t>(isa())]; }

const CacheSizes& cache_sizes() {
  static const CacheSizes kSizes{cache_size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                                 cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10),
                                 cache_size(_SC_LEVEL3_CACHE_SIZE, 8 << 20)};
  return kSizes;
}

}  // namespace sampan::cpu
