// NVIDIA's driver API, NVRTC and cuBLAS.
#include "backends/gpu/drivers/vendor.h"
#include "core/check.h"

namespace sampan::gpu::vendor {
namespace {

struct CudaApi {
  Library library;
  SAMPAN_CUDA_FUNCTIONS(SAMPAN_FIELD)
};

struct Cublas {
  Library library;
  SAMPAN_CUBLAS_FUNCTIONS(SAMPAN_FIELD)
};

int type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kCudaFloat16 : kCudaBFloat16;
  return dtype == DType::Float32 ? kCudaFloat32 : kCudaFloat64;
}

class CudaDriver final : public VendorDriver {
 public:
  explicit CudaDriver(int index) : VendorDriver(cuda_api()) {
    int device = 0;
    check(api_.get_device.call(&device, index), api_.get_device.name);
    check(own_.cuDevicePrimaryCtxRetain.call(&context_, device),
          own_.cuDevicePrimaryCtxRetain.name);
    describe(device);
    const auto attribute = [&](int which) {
      int value = 0;
      call(own_.cuDeviceGetAttribute, &value, which, device);
      return value;
    };
    properties_.lanes = attribute(kWarpSize);
    properties_.processors = attribute(kProcessors);
    properties_.major = attribute(kMajor);
    properties_.minor = attribute(kMinor);
    properties_.graph_limit = 1 << 16;
    options_ = {text("--gpu-architecture=sm_{}{}", properties_.major, properties_.minor),
                "--std=c++17", "--fmad=false"};
  }

  bool copy_from_peer(Handle stream, void* to, Accelerator& peer, const void* from,
                      size_t bytes) override {
    call(own_.cuMemcpyPeerAsync, to, context_, from, static_cast<CudaDriver&>(peer).context_, bytes,
         stream);
    return true;
  }

  void multiply(Handle stream, const Gemm& g) override {
    const auto operation = [](const Gemm::Matrix& m) {
      return m.transposed ? kCublasTransposed : kCublasPlain;
    };
    const Factors factors(g);
    const int compute = factors.is_wide ? kCompute64 : g.allows_tf32 ? kComputeTf32 : kCompute32;
    // In this order, since setting the stream resets the workspace.
    call_blas(blas_->cublasSetStream_v2, handle_, stream);
    call_blas(blas_->cublasSetWorkspace_v2, handle_, g.workspace, *blas_workspace());
    call_blas(blas_->cublasGemmStridedBatchedEx, handle_, operation(g.a), operation(g.b), g.m, g.n,
              g.k, factors.alpha(), g.a.data, type_of(g.dtype), g.a.leading, g.a.batch_step,
              g.b.data, type_of(g.dtype), g.b.leading, g.b.batch_step, factors.beta(), g.c.data,
              type_of(g.result), g.c.leading, g.c.batch_step, g.batches, compute,
              kCublasAnyAlgorithm);
  }

 private:
  void activate() override {
    check(own_.cuCtxSetCurrent.call(context_), own_.cuCtxSetCurrent.name);
  }

  std::string error_text(int status) override {
    const char* message = nullptr;
    own_.cuGetErrorString.call(status, &message);
    return message != nullptr ? message : "unknown";
  }

  /// Where the system, NVIDIA's wheels and the toolkit put a library that this driver can serve.
  std::vector<std::string> places(const char* name, const char* wheel) const {
    std::vector<std::string> files;
    for (int major = driver_version_ / 1000; major >= 11; --major) {
      for (const std::string& folder :
           {std::string(), text("$ORIGIN/../../nvidia/cu{}/lib/", major),
            text("$ORIGIN/../../nvidia/{}/lib/", wheel), std::string("/usr/local/cuda/lib64/")}) {
        files.push_back(text("{}lib{}.so.{}", folder, name, major));
      }
    }
    files.push_back(text("lib{}.so", name));
    return files;
  }

  Library open_compiler() override {
    return {"SAMPAN_NVRTC_LIBRARY", places("nvrtc", "cuda_nvrtc")};
  }

  size_t open_blas() override {
    blas_.emplace(Cublas{{"SAMPAN_CUBLAS_LIBRARY", places("cublas", "cublas")}});
    call_blas(blas_->cublasCreate_v2, &handle_);
    call_blas(blas_->cublasSetMathMode, handle_, kWideReductions);
    // The sizes that cuBLAS's manual recommends.
    return size_t{properties_.major >= 9 ? 32U : 4U} << 20U;
  }

  CudaApi own_{api_.library};
  void* context_ = nullptr;
  std::optional<Cublas> blas_;
  void* handle_ = nullptr;
};

}  // namespace

const DriverApi& cuda_api() {
  static const auto* const kApi = new DriverApi{{"SAMPAN_CUDA_LIBRARY", {"libcuda.so.1"}}, false};
  return *kApi;
}

std::unique_ptr<Driver> open_cuda(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace sampan::gpu::vendor
