// NVIDIA's driver API, NVRTC and cuBLAS, and where its other libraries are.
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
    const Factors factors(g.dtype, g.beta);
    const int compute = factors.is_wide ? kCompute64 : g.allows_tf32 ? kComputeTf32 : kCompute32;
    // In this order, since setting the stream resets the workspace.
    call_library(blas_->cublasSetStream_v2, handle_, stream);
    call_library(blas_->cublasSetWorkspace_v2, handle_, g.workspace, *blas_workspace());
    call_library(blas_->cublasGemmStridedBatchedEx, handle_, operation(g.a), operation(g.b), g.m,
                 g.n, g.k, factors.alpha(), g.a.data, cuda_type(g.dtype), g.a.leading,
                 g.a.batch_step, g.b.data, cuda_type(g.dtype), g.b.leading, g.b.batch_step,
                 factors.beta(), g.c.data, cuda_type(g.result), g.c.leading, g.c.batch_step,
                 g.batches, compute, kCublasAnyAlgorithm);
  }

  ConvolutionLibrary* convolutions() override {
    open_once(convolutions_, "convolutions", [&] {
      return open_cudnn(*this, {"SAMPAN_CUDNN_LIBRARY", places("cudnn", "cudnn", 9, 9)});
    });
    return convolutions_.get();
  }

  // The versions of these two are one behind CUDA's.
  FourierLibrary* transforms() override {
    open_once(transforms_, "Fourier transforms", [&] {
      return open_cufft(*this, {"SAMPAN_CUFFT_LIBRARY", places("cufft", "cufft", cuda() - 1, 10)});
    });
    return transforms_.get();
  }

  SolverLibrary* solver() override {
    open_once(solver_, "large factorisations", [&] {
      const auto files = places("cusolver", "cusolver", std::max(cuda() - 1, 11), 11);
      return open_cusolver(*this, {"SAMPAN_CUSOLVER_LIBRARY", files});
    });
    return solver_.get();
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

  /// The newest major version of CUDA that this driver can serve.
  int cuda() const { return driver_version_ / 1000; }

  /// Where the system, NVIDIA's wheels and the toolkit put some versions of a library.
  std::vector<std::string> places(const char* name, const char* wheel, int newest,
                                  int oldest) const {
    std::vector<std::string> folders = {""};
    for (int major = cuda(); major >= 13; --major) {
      folders.push_back(text("$ORIGIN/../../nvidia/cu{}/lib/", major));
    }
    folders.push_back(text("$ORIGIN/../../nvidia/{}/lib/", wheel));
    folders.emplace_back("/usr/local/cuda/lib64/");
    std::vector<std::string> files;
    for (int version = newest; version >= oldest; --version) {
      for (const std::string& folder : folders) {
        files.push_back(text("{}lib{}.so.{}", folder, name, version));
      }
    }
    files.push_back(text("lib{}.so", name));
    return files;
  }

  Library open_compiler() override {
    const Library nvrtc("SAMPAN_NVRTC_LIBRARY", places("nvrtc", "cuda_nvrtc", cuda(), 11));
    int major = 0;
    int minor = 0;
    CompilerApi{nvrtc, false}.version.call(&major, &minor);
    // NVRTC 13.0 looks for this only on the system's path, and not beside itself.
    nvrtc.open_neighbour(text("libnvrtc-builtins.so.{}.{}", major, minor));
    return nvrtc;
  }

  size_t open_blas() override {
    blas_.emplace(Cublas{{"SAMPAN_CUBLAS_LIBRARY", places("cublas", "cublas", cuda(), 11)}});
    call_library(blas_->cublasCreate_v2, &handle_);
    call_library(blas_->cublasSetMathMode, handle_, kWideReductions);
    // The sizes that cuBLAS's manual recommends.
    return size_t{properties_.major >= 9 ? 32U : 4U} << 20U;
  }

  CudaApi own_{api_.library};
  void* context_ = nullptr;
  std::optional<Cublas> blas_;
  void* handle_ = nullptr;
  std::unique_ptr<ConvolutionLibrary> convolutions_;
  std::unique_ptr<FourierLibrary> transforms_;
  std::unique_ptr<SolverLibrary> solver_;
};

}  // namespace

int cuda_type(DType dtype) {
  if (is_complex(dtype)) return dtype == DType::Complex64 ? kCudaComplex64 : kCudaComplex128;
  if (is_half(dtype)) return dtype == DType::Float16 ? kCudaFloat16 : kCudaBFloat16;
  return dtype == DType::Float32 ? kCudaFloat32 : kCudaFloat64;
}

const DriverApi& cuda_api() {
  static const auto* const kApi = new DriverApi{{"SAMPAN_CUDA_LIBRARY", {"libcuda.so.1"}}, false};
  return *kApi;
}

std::unique_ptr<Driver> open_cuda(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace sampan::gpu::vendor
