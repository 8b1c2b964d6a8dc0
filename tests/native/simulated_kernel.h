// Lets the host's compiler build a CUDA or HIP kernel, for the threads that vendor_double.cpp
// simulates. It includes nothing, to be quick.
#pragma once

struct SimulatedIndex {
  unsigned x;
};

/// What a kernel asks of the double.
struct SimulatedThreads {
  SimulatedIndex thread;
  SimulatedIndex block;
  void (*barrier)();
  unsigned long (*shuffle)(unsigned long value, int distance);
};

#ifdef SIMULATED_KERNEL

extern "C" {
SimulatedThreads* simulated;
}

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define threadIdx simulated->thread
#define blockIdx simulated->block
#define __syncthreads simulated->barrier
#define __threadfence()
#define atomicExch(place, value) __atomic_exchange_n(place, value, __ATOMIC_RELAXED)
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long)(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long, value)
#define __uint_as_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define isinf __builtin_isinf

template <class T>
T simulated_shuffle(T value, int distance) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = simulated->shuffle(bits, distance);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}
#ifdef __HIP__
#define __shfl_xor simulated_shuffle
#else
#define __shfl_xor_sync(mask, value, distance) simulated_shuffle(value, distance)
#endif

#define SIMULATED_MATHS(name)                                               \
  template <class... T>                                                     \
  static auto name(T... x) {                                                \
    if constexpr (sizeof((x + ...)) == 4) return __builtin_##name##f(x...); \
    if constexpr (sizeof((x + ...)) == 8) return __builtin_##name(x...);    \
  }
// clang-format off
#define SIMULATED_ALL(X)                                                                           \
  X(atan2) X(ceil) X(copysign) X(cos) X(cosh) X(erf) X(erfc) X(exp) X(expm1) X(fabs) X(floor)      \
  X(fma) X(fmax) X(fmin) X(fmod) X(hypot) X(log) X(log1p) X(pow) X(rint) X(round) X(sin) X(sinh)   \
  X(sqrt) X(tanh) X(trunc) X(tan) X(asin) X(acos) X(atan) X(asinh) X(acosh) X(atanh) X(exp2)       \
  X(log2) X(log10) X(lgamma) X(cbrt)
// clang-format on
SIMULATED_ALL(SIMULATED_MATHS)

/// Follows the kernel's text.
#define SIMULATED_ENTRY                                              \
  extern "C" const unsigned long argument_bytes = sizeof(Arguments); \
  extern "C" void entry(const void* arguments) { run(*(const Arguments*)arguments); }

#endif
