// Compiles only if vendor_api.h agrees with the vendor's headers. A macro such as CHECK_CUDA says
// which.
#include <type_traits>

#include "backends/gpu/drivers/vendor_api.h"

template <class T>
constexpr bool kIsOpaque = std::is_void_v<T> || std::is_class_v<T>;

/// Whether a value of our type is passed as the vendor's is, and points to the like.
template <class Theirs, class Ours>
constexpr bool alike() {
  using A = std::remove_cv_t<Theirs>;
  using B = std::remove_cv_t<Ours>;
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (kIsOpaque<A> || kIsOpaque<B>) {
    return kIsOpaque<A> && kIsOpaque<B>;
  } else if constexpr (std::is_pointer_v<B>) {
    return std::is_same_v<A, unsigned long long>;  // CUdeviceptr
  } else if constexpr (std::is_enum_v<A>) {
    return sizeof(A) == sizeof(B) && std::is_integral_v<B>;
  } else {
    return std::is_same_v<A, B>;
  }
}

template <class... Ours, class Result, class... Theirs>
constexpr bool matches(Result (*)(Theirs...)) {
  return alike<Result, int>() && (alike<Theirs, Ours>() && ...);
}

#define FUNCTION(name, ...) static_assert(matches<__VA_ARGS__>(&name), #name);
#define CONSTANT(ours, theirs, value) static_assert(static_cast<int>(theirs) == (value), #theirs);
#define NVIDIA_FUNCTION(ours, nvidia, amd, ...) FUNCTION(nvidia, __VA_ARGS__)
#define NVIDIA_CONSTANT(ours, nvidia, amd, value) CONSTANT(ours, nvidia, value)
#define AMD_FUNCTION(ours, nvidia, amd, ...) FUNCTION(amd, __VA_ARGS__)
#define AMD_CONSTANT(ours, nvidia, amd, value) CONSTANT(ours, amd, value)

#ifdef CHECK_CUDA
#include <cuda.h>
#include <nvrtc.h>
SAMPAN_DRIVER_FUNCTIONS(NVIDIA_FUNCTION)
SAMPAN_COMPILER_FUNCTIONS(NVIDIA_FUNCTION)
SAMPAN_CUDA_FUNCTIONS(FUNCTION)
SAMPAN_DRIVER_CONSTANTS(NVIDIA_CONSTANT)
SAMPAN_CUDA_CONSTANTS(CONSTANT)
#endif

#ifdef CHECK_CUBLAS
#include <cublas_v2.h>
// The header overloads it, and this is the one that the library exports.
constexpr cublasStatus_t (*kGemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, long long,
                                  const void*, cudaDataType, int, long long, const void*, void*,
                                  cudaDataType, int, long long, int, cublasComputeType_t,
                                  cublasGemmAlgo_t) = cublasGemmStridedBatchedEx;
#define cublasGemmStridedBatchedEx (*kGemm)
SAMPAN_CUBLAS_FUNCTIONS(FUNCTION)
SAMPAN_CUBLAS_CONSTANTS(CONSTANT)
#endif

#ifdef CHECK_CUDNN
#include <cudnn.h>
SAMPAN_CUDNN_FUNCTIONS(FUNCTION)
SAMPAN_CUDNN_CONSTANTS(CONSTANT)
#endif

#ifdef CHECK_CUFFT
#include <cufftXt.h>
SAMPAN_CUFFT_FUNCTIONS(FUNCTION)
SAMPAN_CUFFT_CONSTANTS(CONSTANT)
#endif

#ifdef CHECK_CUSOLVER
#include <cusolverDn.h>
SAMPAN_CUSOLVER_FUNCTIONS(FUNCTION)
SAMPAN_CUSOLVER_CONSTANTS(CONSTANT)
#endif

#ifdef CHECK_HIP
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
SAMPAN_DRIVER_FUNCTIONS(AMD_FUNCTION)
SAMPAN_COMPILER_FUNCTIONS(AMD_FUNCTION)
SAMPAN_HIP_FUNCTIONS(FUNCTION)
SAMPAN_DRIVER_CONSTANTS(AMD_CONSTANT)

using Properties = sampan::gpu::vendor::HipProperties;
#define FIELD(name) static_assert(offsetof(Properties, name) == offsetof(hipDeviceProp_t, name));
FIELD(warpSize)
FIELD(major)
FIELD(minor)
FIELD(multiProcessorCount)
FIELD(gcnArchName) static_assert(sizeof(Properties) >= sizeof(hipDeviceProp_t));
static_assert(std::is_same_v<decltype(&hipGetErrorString), const char* (*)(hipError_t)>);
#endif

#ifdef CHECK_NCCL
#include <nccl.h>

#include "distributed/nccl_api.h"
using sampan::distributed::NcclId;
static_assert(sizeof(NcclId) == sizeof(ncclUniqueId));
SAMPAN_NCCL_FUNCTIONS(FUNCTION)
SAMPAN_NCCL_CONSTANTS(CONSTANT)
#endif
