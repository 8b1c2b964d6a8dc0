// The parts of NVIDIA's and AMD's libraries that are used, so that building needs none of their
// headers. tests/native/vendor_headers.cpp checks every line against those headers. Handles and
// device addresses are all void*, and enumerations int. Each function returns 0 or an error.
#pragma once

#include <cstddef>
#include <cstdint>

// clang-format off

// X(our name, NVIDIA's, AMD's, parameters...)
#define SAMPAN_DRIVER_FUNCTIONS(X)                                                                 \
  X(initialize, cuInit, hipInit, unsigned)                                                         \
  X(version, cuDriverGetVersion, hipDriverGetVersion, int*)                                        \
  X(count_devices, cuDeviceGetCount, hipGetDeviceCount, int*)                                      \
  X(get_device, cuDeviceGet, hipDeviceGet, int*, int)                                              \
  X(get_name, cuDeviceGetName, hipDeviceGetName, char*, int, int)                                  \
  X(memory_info, cuMemGetInfo_v2, hipMemGetInfo, size_t*, size_t*)                                 \
  X(allocate, cuMemAlloc_v2, hipMalloc, void**, size_t)                                            \
  X(release, cuMemFree_v2, hipFree, void*)                                                         \
  X(allocate_pinned, cuMemHostAlloc, hipHostMalloc, void**, size_t, unsigned)                      \
  X(release_pinned, cuMemFreeHost, hipHostFree, void*)                                             \
  X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, void*, const void*, size_t, void*)           \
  X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void*, const void*, size_t, void*)         \
  X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, void*, const void*, size_t, void*)             \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, void**, unsigned)                     \
  X(wait_for_stream, cuStreamSynchronize, hipStreamSynchronize, void*)                             \
  X(query_stream, cuStreamQuery, hipStreamQuery, void*)                                            \
  X(make_wait, cuStreamWaitEvent, hipStreamWaitEvent, void*, void*, unsigned)                      \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, void**, unsigned)                        \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, void*)                                      \
  X(record, cuEventRecord, hipEventRecord, void*, void*)                                           \
  X(query_event, cuEventQuery, hipEventQuery, void*)                                               \
  X(wait_for_event, cuEventSynchronize, hipEventSynchronize, void*)                                \
  X(elapsed_time, cuEventElapsedTime, hipEventElapsedTime, float*, void*, void*)                   \
  X(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, void*, int)                     \
  X(end_capture, cuStreamEndCapture, hipStreamEndCapture, void*, void**)                           \
  X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, void**, void*,         \
    unsigned long long)                                                                            \
  X(launch_graph, cuGraphLaunch, hipGraphLaunch, void*, void*)                                     \
  X(destroy_graph, cuGraphDestroy, hipGraphDestroy, void*)                                         \
  X(destroy_instance, cuGraphExecDestroy, hipGraphExecDestroy, void*)                              \
  X(load_module, cuModuleLoadData, hipModuleLoadData, void**, const void*)                         \
  X(get_function, cuModuleGetFunction, hipModuleGetFunction, void**, void*, const char*)           \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, unsigned, void*, void**, void**)

#define SAMPAN_COMPILER_FUNCTIONS(X)                                                               \
  X(version, nvrtcVersion, hiprtcVersion, int*, int*)                                              \
  X(create, nvrtcCreateProgram, hiprtcCreateProgram, void**, const char*, const char*, int,        \
    const char**, const char**)                                                                    \
  X(compile, nvrtcCompileProgram, hiprtcCompileProgram, void*, int, const char**)                  \
  X(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void*, size_t*)                     \
  X(log, nvrtcGetProgramLog, hiprtcGetProgramLog, void*, char*)                                    \
  X(code_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, void*, size_t*)                               \
  X(code, nvrtcGetCUBIN, hiprtcGetCode, void*, char*)                                              \
  X(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, void**)

// X(name, parameters...)
#define SAMPAN_CUDA_FUNCTIONS(X)                                                                   \
  X(cuDevicePrimaryCtxRetain, void**, int)                                                         \
  X(cuCtxSetCurrent, void*)                                                                        \
  X(cuDeviceGetAttribute, int*, int, int)                                                          \
  X(cuGetErrorString, int, const char**)                                                           \
  X(cuMemcpyPeerAsync, void*, void*, const void*, void*, size_t, void*)

#define SAMPAN_HIP_FUNCTIONS(X)                                                                    \
  X(hipSetDevice, int)                                                                             \
  X(hipGetDeviceProperties, void*, int)                                                            \
  X(hipMemcpyPeerAsync, void*, int, const void*, int, size_t, void*)

#define SAMPAN_CUBLAS_FUNCTIONS(X)                                                                 \
  X(cublasCreate_v2, void**)                                                                       \
  X(cublasSetStream_v2, void*, void*)                                                              \
  X(cublasSetWorkspace_v2, void*, void*, size_t)                                                   \
  X(cublasSetMathMode, void*, int)                                                                 \
  X(cublasGemmStridedBatchedEx, void*, int, int, int, int, int, const void*, const void*, int,     \
    int, long long, const void*, int, int, long long, const void*, void*, int, int, long long,     \
    int, int, int)

#define SAMPAN_CUDNN_FUNCTIONS(X)                                                                  \
  X(cudnnCreate, void**)                                                                           \
  X(cudnnGetProperty, int, int*) \
  X(cudnnSetStream, void*, void*)                                                                  \
  X(cudnnCreateTensorDescriptor, void**)                                                           \
  X(cudnnDestroyTensorDescriptor, void*)                                                           \
  X(cudnnCreateFilterDescriptor, void**)                                                           \
  X(cudnnDestroyFilterDescriptor, void*)                                                           \
  X(cudnnCreateConvolutionDescriptor, void**)                                                      \
  X(cudnnDestroyConvolutionDescriptor, void*)                                                      \
  X(cudnnSetTensorNdDescriptor, void*, int, int, const int*, const int*)                           \
  X(cudnnSetFilterNdDescriptor, void*, int, int, int, const int*)                                  \
  X(cudnnSetConvolutionNdDescriptor, void*, int, const int*, const int*, const int*, int, int)     \
  X(cudnnSetConvolutionGroupCount, void*, int)                                                     \
  X(cudnnSetConvolutionMathType, void*, int)                                                       \
  X(cudnnGetConvolutionForwardWorkspaceSize, void*, void*, void*, void*, void*, int, size_t*)      \
  X(cudnnConvolutionForward, void*, const void*, void*, const void*, void*, const void*, void*,    \
    int, void*, size_t, const void*, void*, void*)                                                 \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize, void*, void*, void*, void*, void*, int,          \
    size_t*)                                                                                       \
  X(cudnnConvolutionBackwardData, void*, const void*, void*, const void*, void*, const void*,      \
    void*, int, void*, size_t, const void*, void*, void*)                                          \
  X(cudnnGetConvolutionBackwardFilterWorkspaceSize, void*, void*, void*, void*, void*, int,        \
    size_t*)                                                                                       \
  X(cudnnConvolutionBackwardFilter, void*, const void*, void*, const void*, void*, const void*,    \
    void*, int, void*, size_t, const void*, void*, void*)

#define SAMPAN_CUFFT_FUNCTIONS(X)                                                                  \
  X(cufftCreate, int*)                                                                             \
  X(cufftDestroy, int)                                                                             \
  X(cufftSetAutoAllocation, int, int)                                                              \
  X(cufftXtMakePlanMany, int, int, long long*, long long*, long long, long long, int, long long*,  \
    long long, long long, int, long long, size_t*, int)                                            \
  X(cufftSetStream, int, void*)                                                                    \
  X(cufftSetWorkArea, int, void*)                                                                  \
  X(cufftXtExec, int, void*, void*, int)

#define SAMPAN_CUSOLVER_FUNCTIONS(X)                                                               \
  X(cusolverDnCreate, void**)                                                                      \
  X(cusolverDnCreateParams, void**)                                                                \
  X(cusolverDnSetStream, void*, void*)                                                             \
  X(cusolverDnXpotrf_bufferSize, void*, void*, int, int64_t, int, const void*, int64_t, int,       \
    size_t*, size_t*)                                                                              \
  X(cusolverDnXpotrf, void*, void*, int, int64_t, int, void*, int64_t, int, void*, size_t, void*,  \
    size_t, int*)                                                                                  \
  X(cusolverDnXgetrf_bufferSize, void*, void*, int64_t, int64_t, int, const void*, int64_t, int,   \
    size_t*, size_t*)                                                                              \
  X(cusolverDnXgetrf, void*, void*, int64_t, int64_t, int, void*, int64_t, int64_t*, int, void*,   \
    size_t, void*, size_t, int*)                                                                   \
  X(cusolverDnXgeqrf_bufferSize, void*, void*, int64_t, int64_t, int, const void*, int64_t, int,   \
    const void*, int, size_t*, size_t*)                                                            \
  X(cusolverDnXgeqrf, void*, void*, int64_t, int64_t, int, void*, int64_t, int, void*, int,        \
    void*, size_t, void*, size_t, int*)                                                            \
  X(cusolverDnXsyevd_bufferSize, void*, void*, int, int, int64_t, int, const void*, int64_t, int,  \
    const void*, int, size_t*, size_t*)                                                            \
  X(cusolverDnXsyevd, void*, void*, int, int, int64_t, int, void*, int64_t, int, void*, int,       \
    void*, size_t, void*, size_t, int*)                                                            \
  X(cusolverDnXgesvd_bufferSize, void*, void*, signed char, signed char, int64_t, int64_t, int,    \
    const void*, int64_t, int, const void*, int, const void*, int64_t, int, const void*, int64_t,  \
    int, size_t*, size_t*)                                                                         \
  X(cusolverDnXgesvd, void*, void*, signed char, signed char, int64_t, int64_t, int, void*,        \
    int64_t, int, void*, int, void*, int64_t, int, void*, int64_t, int, void*, size_t, void*,      \
    size_t, int*)                                                                                  \
  X(cusolverDnSorgqr_bufferSize, void*, int, int, int, const float*, int, const float*, int*)      \
  X(cusolverDnSorgqr, void*, int, int, int, float*, int, const float*, float*, int, int*)          \
  X(cusolverDnDorgqr_bufferSize, void*, int, int, int, const double*, int, const double*, int*)    \
  X(cusolverDnDorgqr, void*, int, int, int, double*, int, const double*, double*, int, int*)       \
  X(cusolverDnCungqr_bufferSize, void*, int, int, int, const void*, int, const void*, int*)        \
  X(cusolverDnCungqr, void*, int, int, int, void*, int, const void*, void*, int, int*)             \
  X(cusolverDnZungqr_bufferSize, void*, int, int, int, const void*, int, const void*, int*)        \
  X(cusolverDnZungqr, void*, int, int, int, void*, int, const void*, void*, int, int*)

// No package has rocBLAS's header, so these follow its published source and are not checked.
#define SAMPAN_ROCBLAS_FUNCTIONS(X)                                                                \
  X(rocblas_create_handle, void**)                                                                 \
  X(rocblas_set_stream, void*, void*)                                                              \
  X(rocblas_set_workspace, void*, void*, size_t)                                                   \
  X(rocblas_gemm_strided_batched_ex, void*, int, int, int, int, int, const void*, const void*,     \
    int, int, int64_t, const void*, int, int, int64_t, const void*, const void*, int, int,         \
    int64_t, void*, int, int, int64_t, int, int, int, int32_t, uint32_t)

// X(our name, NVIDIA's, AMD's, value)
#define SAMPAN_DRIVER_CONSTANTS(X)                                                                 \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory, 2)                                \
  X(kNotReady, CUDA_ERROR_NOT_READY, hipErrorNotReady, 600)                                        \
  X(kPortable, CU_MEMHOSTALLOC_PORTABLE, hipHostMallocPortable, 1)                                 \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, hipStreamNonBlocking, 1)                                 \
  X(kUntimed, CU_EVENT_DISABLE_TIMING, hipEventDisableTiming, 2)                                   \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, hipStreamCaptureModeRelaxed, 2)

// X(our name, the vendor's, value)
#define SAMPAN_CUDA_CONSTANTS(X)                                                                   \
  X(kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                                                  \
  X(kProcessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                     \
  X(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                      \
  X(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)

#define SAMPAN_CUBLAS_CONSTANTS(X)                                                                 \
  X(kCublasPlain, CUBLAS_OP_N, 0)                                                                  \
  X(kCublasTransposed, CUBLAS_OP_T, 1)                                                             \
  X(kCudaFloat32, CUDA_R_32F, 0)                                                                   \
  X(kCudaFloat64, CUDA_R_64F, 1)                                                                   \
  X(kCudaFloat16, CUDA_R_16F, 2)                                                                   \
  X(kCudaBFloat16, CUDA_R_16BF, 14)                                                                \
  X(kCompute32, CUBLAS_COMPUTE_32F, 68)                                                            \
  X(kCompute64, CUBLAS_COMPUTE_64F, 70)                                                            \
  X(kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                \
  X(kCublasAnyAlgorithm, CUBLAS_GEMM_DEFAULT, -1)                                                  \
  X(kWideReductions, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)

#define SAMPAN_CUDNN_CONSTANTS(X)                                                                  \
  X(kCudnnFloat32, CUDNN_DATA_FLOAT, 0)                                                            \
  X(kCudnnFloat64, CUDNN_DATA_DOUBLE, 1)                                                           \
  X(kCudnnFloat16, CUDNN_DATA_HALF, 2)                                                             \
  X(kCudnnBFloat16, CUDNN_DATA_BFLOAT16, 9)                                                        \
  X(kCudnnChannelsFirst, CUDNN_TENSOR_NCHW, 0)                                                     \
  X(kCudnnChannelsLast, CUDNN_TENSOR_NHWC, 1)                                                      \
  X(kCudnnCorrelation, CUDNN_CROSS_CORRELATION, 1)                                                 \
  X(kCudnnUsualMath, CUDNN_DEFAULT_MATH, 0)                                                        \
  X(kCudnnTensorMath, CUDNN_TENSOR_OP_MATH, 1)                                                     \
  X(kCudnnExactMath, CUDNN_FMA_MATH, 3)                                                            \
  X(kCudnnProduct, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0)                                    \
  X(kCudnnIndexedProduct, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1)                     \
  X(kCudnnImageProduct, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 1)                                      \
  X(kCudnnFilterProduct, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 1)

#define SAMPAN_CUFFT_CONSTANTS(X)                                                                  \
  X(kCufftForward, CUFFT_FORWARD, -1)                                                              \
  X(kCufftInverse, CUFFT_INVERSE, 1)                                                               \
  X(kCudaComplex64, CUDA_C_32F, 4)                                                                 \
  X(kCudaComplex128, CUDA_C_64F, 5)

#define SAMPAN_CUSOLVER_CONSTANTS(X)                                                               \
  X(kLowerTriangle, CUBLAS_FILL_MODE_LOWER, 0)                                                     \
  X(kWithoutVectors, CUSOLVER_EIG_MODE_NOVECTOR, 0)                                                \
  X(kWithVectors, CUSOLVER_EIG_MODE_VECTOR, 1)

#define SAMPAN_ROCBLAS_CONSTANTS(X)                                                                \
  X(kRocblasPlain, rocblas_operation_none, 111)                                                    \
  X(kRocblasTransposed, rocblas_operation_transpose, 112)                                          \
  X(kRocblasFloat16, rocblas_datatype_f16_r, 150)                                                  \
  X(kRocblasFloat32, rocblas_datatype_f32_r, 151)                                                  \
  X(kRocblasFloat64, rocblas_datatype_f64_r, 152)                                                  \
  X(kRocblasBFloat16, rocblas_datatype_bf16_r, 168)                                                \
  X(kRocblasAnyAlgorithm, rocblas_gemm_algo_standard, 0)

// clang-format on

namespace sampan::gpu::vendor {

#define SAMPAN_SHARED_CONSTANT(name, nvidia, amd, value) inline constexpr int name = value;
#define SAMPAN_CONSTANT(name, theirs, value) inline constexpr int name = value;
SAMPAN_DRIVER_CONSTANTS(SAMPAN_SHARED_CONSTANT)
SAMPAN_CUDA_CONSTANTS(SAMPAN_CONSTANT)
SAMPAN_CUBLAS_CONSTANTS(SAMPAN_CONSTANT)
SAMPAN_CUDNN_CONSTANTS(SAMPAN_CONSTANT)
SAMPAN_CUFFT_CONSTANTS(SAMPAN_CONSTANT)
SAMPAN_CUSOLVER_CONSTANTS(SAMPAN_CONSTANT)
SAMPAN_ROCBLAS_CONSTANTS(SAMPAN_CONSTANT)

/// hipDeviceProp_t as ROCm 5 has it, which later versions keep for the function of this name.
struct HipProperties {
  char before_warp_size[276];
  int warpSize;
  char before_major[48];
  int major;
  int minor;
  int multiProcessorCount;
  char before_name[56];
  char gcnArchName[256];
  alignas(8) char rest[2048];
};

}  // namespace sampan::gpu::vendor
