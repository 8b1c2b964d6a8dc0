// The dialect: C that is at once OpenCL, CUDA and HIP. Launch (../launch.cpp) puts the constants
// and the arguments of one kernel in front of this, and elements.cl after it.

#ifdef __OPENCL_VERSION__

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL \
  __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void run(Arguments arguments BUFFERS)
#define FUNCTION static inline
// For a function that takes a pointer to shared memory. If PoCL leaves one out of line, all blocks
// end up with the same memory.
#define INLINED __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
// OpenCL has no addresses, so the host passes a buffer, and an offset into it.
#define POINTER long
#define ADDRESS(number, pointer) (buffer##number + (pointer))
#define THREAD ((int)get_local_id(0))
#define BLOCK (first_block + (long)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE)
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#define CLAIM(flag) (atomic_xchg(flag, 1) == 0)
#define double_of as_double
#define bits_of_double as_long
#define float_of as_float
#define bits_of_float as_uint

FUNCTION float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

#else

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments arguments)
#define FUNCTION static __device__ inline __attribute__((always_inline))
#define INLINED
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define ALIGNED(bytes) alignas(bytes)
#define POINTER char*
#define ADDRESS(number, pointer) (pointer)
#define THREAD ((int)threadIdx.x)
#define BLOCK (first_block + (long)blockIdx.x)
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define FENCE() __threadfence()
#define CLAIM(flag) (atomicExch(flag, 1) == 0)
#define double_of __longlong_as_double
#define bits_of_double __double_as_longlong
#define float_of __uint_as_float
#define bits_of_float __float_as_uint

#ifdef __HIP__
#define SHUFFLE(value, distance) __shfl_xor(value, distance)
#else
#define SHUFFLE(value, distance) __shfl_xor_sync(0xffffffffu, value, distance)
#endif

#ifdef __CUDACC_RTC__
FUNCTION float from_half(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
FUNCTION ushort to_half(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
FUNCTION float from_half(ushort bits) { return (float)__builtin_bit_cast(_Float16, bits); }
FUNCTION ushort to_half(float value) { return __builtin_bit_cast(ushort, (_Float16)value); }
#endif

#endif

#if SPECIALIZED
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

#define INFINITE float_of(0x7f800000u)
#define MOST_LONG 0x7fffffffffffffffL
#define LEAST_LONG (-MOST_LONG - 1)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

FUNCTION float from_bfloat(ushort bits) { return float_of((uint)bits << 16); }
FUNCTION ushort to_bfloat(float value) {
  const uint bits = bits_of_float(value);
  return (ushort)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Element i lies at offset + i * step. `type` is an Element (../codes.h), and `bits` the value of
// one that has no memory. `slot` is its place among the kernel's arrays.
typedef struct {
  GLOBAL char* data;
  long bits;
  long step;
  long offset;
  int type;
  int slot;
} Array;

#define PRESENT(array) (array.type != Absent)

// Some dimensions, innermost first: `room` sizes, and then as many steps for each array. It is
// `narrow` if positions are known to fit in 32 bits, which a GPU divides much faster.
typedef struct {
  long count;
  int rank;
  int room;
  int narrow;
  const long* table;
} Space;

// The array from position i of a space on.
FUNCTION Array at(Array array, Space space, long i) {
  const long* steps = space.table + (array.slot + 1) * space.room;
  UNROLL for (int d = 0; d < space.rank - 1; ++d) {
    const long size = space.table[d];
    const long rest = space.narrow ? (long)((uint)i / (uint)size) : i / size;
    array.offset += (i - rest * size) * steps[d];
    i = rest;
  }
  array.offset += i * steps[space.rank - 1];
  return array;
}

FUNCTION Array moved(Array array, long offset) {
  array.offset += offset;
  return array;
}

// What one instruction loads.
#define DEFINE_PACK(T) \
  typedef struct ALIGNED(sizeof(T) * PACK) { T v[PACK]; } Pack_##T;
typedef signed char schar;
DEFINE_PACK(uchar)
DEFINE_PACK(schar)
DEFINE_PACK(short)
DEFINE_PACK(ushort)
DEFINE_PACK(int)
DEFINE_PACK(long)
DEFINE_PACK(float)
DEFINE_PACK(double)

#define EACH(e) UNROLL for (int e = 0; e < PACK; ++e)

// For Launch::run_elementwise. The thread has position i of `all`, and READ names an array's
// elements there by the array's name and an underscore.
#define ELEMENTWISE                        \
  const long i = BLOCK * THREADS + THREAD; \
  if (i >= all.count) return
#define HERE(array) at(array, all, i)
#define READ(array) \
  C array##_[PACK]; \
  load_pack(HERE(array), 0, array##_)
#define WRITE(array, values) store_pack(HERE(array), 0, values)

// For Launch::run_along. The thread has place j of a line.
#define ALONG_LINES                                                            \
  const long thread = BLOCK * THREADS + THREAD;                                \
  if (thread >= lines.count * per_line) return;                                \
  const long line = along_line ? thread / per_line : thread % lines.count;     \
  const long j = along_line ? thread % per_line : thread / lines.count
#define LINE(array) at(array, lines, line)

// For Launch::run_teams. `width` threads share each of `count` jobs. Every thread of a block must
// reach every barrier, so those without a job stay, and do nothing.
#define TEAM(job, count)                                  \
  SHARED C exchange[THREADS / LANES];                     \
  const int member = THREAD & (width - 1);                \
  const long team = (BLOCK * THREADS + THREAD) / width;   \
  const bool active = team < (count);                     \
  const bool leads = active && member == 0;               \
  const long job = active ? team : 0
#define ACROSS(fold, value) across(fold, value, width, exchange)
#define SHARE_OF_LINE(j) for (long j = member * PACK; active && j < length; j += width * PACK)
#define FETCH(array, j) \
  C array##_[PACK];     \
  load_pack(LINE(array), j, array##_)

// Notes the first bad value for the host, which raises at the next synchronisation.
FUNCTION void report(GLOBAL char* record, long code, long value, long first, long second) {
  if (!CLAIM((GLOBAL int*)record)) return;
  GLOBAL long* words = (GLOBAL long*)record;
  words[1] = value;
  words[2] = first;
  words[3] = second;
  FENCE();
  words[4] = code;
}
#define REPORT(value, first, second) report(fault_record, fault_code, value, first, second)
