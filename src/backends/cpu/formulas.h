// The formulas that the CPU shares with the GPU kernels, as C++.
#pragma once

#include <cmath>
#include <cstdint>

namespace sampan::cpu::formulas {

using std::isinf;
using ulong = uint64_t;

inline double lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global
}

#define FUNCTION inline
#define INFINITE INFINITY
#include "backends/formulas/special.cl"
#include "backends/formulas/variates.cl"
#undef FUNCTION
#undef INFINITE

}  // namespace sampan::cpu::formulas
