// HIP, hipRTC and rocBLAS, as AMD's ROCm and Hygon's DTK have them.
#include <cstring>

#include "backends/gpu/drivers/vendor.h"
#include "core/check.h"

namespace sampan::gpu::vendor {
namespace {

constexpr size_t kBlasWorkspace = size_t{32} << 20U;

struct HipApi {
  Library library;
  SAMPAN_HIP_FUNCTIONS(SAMPAN_FIELD)
};

struct Rocblas {
  Library library;
  SAMPAN_ROCBLAS_FUNCTIONS(SAMPAN_FIELD)
};

/// Where each of the named libraries may be, in each of the given versions.
std::vector<std::string> places(Span<const char*> names, Span<const char*> versions) {
  std::vector<std::string> files;
  for (const char* name : names) {
    for (const char* folder : {"", "/opt/rocm/lib/", "/opt/dtk/lib/"}) {
      for (const char* version : versions)
        files.push_back(text("{}lib{}.so{}", folder, name, version));
    }
  }
  return files;
}

int type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kRocblasFloat16 : kRocblasBFloat16;
  return dtype == DType::Float32 ? kRocblasFloat32 : kRocblasFloat64;
}

class HipDriver final : public VendorDriver {
 public:
  explicit HipDriver(int index) : VendorDriver(hip_api()), index_(index) {
    int device = 0;
    call(api_.get_device, &device, index);
    describe(device);
    HipProperties found{};
    call(own_.hipGetDeviceProperties, &found, index);
    const std::string target(found.gcnArchName,
                             strnlen(found.gcnArchName, sizeof(found.gcnArchName)));
    // hipRTC ends the process if it is given a target that it does not know.
    SAMPAN_CHECK(target.starts_with("gfx") && (found.warpSize == 32 || found.warpSize == 64),
                 RuntimeError, "this version of HIP describes {} in an unknown way",
                 properties_.name);
    properties_.lanes = found.warpSize;
    properties_.processors = found.multiProcessorCount;
    properties_.major = found.major;
    properties_.minor = found.minor;
    // Some versions fail to launch a large graph in one piece.
    properties_.graph_limit = 1024;
    options_ = {"--gpu-architecture=" + target, "-std=c++17", "-O3", "-ffp-contract=off"};
  }

  bool copy_from_peer(Handle stream, void* to, Accelerator& peer, const void* from,
                      size_t bytes) override {
    call(own_.hipMemcpyPeerAsync, to, index_, from, static_cast<HipDriver&>(peer).index_, bytes,
         stream);
    return true;
  }

  void multiply(Handle stream, const Gemm& g) override {
    const auto operation = [](const Gemm::Matrix& m) {
      return m.transposed ? kRocblasTransposed : kRocblasPlain;
    };
    const Factors factors(g.dtype, g.beta);
    const int type = type_of(g.dtype);
    const int result = type_of(g.result);
    call_library(blas_->rocblas_set_stream, handle_, stream);
    call_library(blas_->rocblas_set_workspace, handle_, g.workspace, kBlasWorkspace);
    call_library(blas_->rocblas_gemm_strided_batched_ex, handle_, operation(g.a), operation(g.b),
                 g.m, g.n, g.k, factors.alpha(), g.a.data, type, g.a.leading, g.a.batch_step,
                 g.b.data, type, g.b.leading, g.b.batch_step, factors.beta(), g.c.data, result,
                 g.c.leading, g.c.batch_step, g.c.data, result, g.c.leading, g.c.batch_step,
                 g.batches, type_of(compute_dtype(g.dtype)), kRocblasAnyAlgorithm, 0, 0);
  }

 private:
  void activate() override { check(own_.hipSetDevice.call(index_), own_.hipSetDevice.name); }

  std::string error_text(int status) override {
    const char* (*describe_error)(int) = nullptr;
    api_.library.find(describe_error, "hipGetErrorString");
    return describe_error(status);
  }

  /// Before ROCm 5.3 the compiler is part of the runtime.
  Library open_compiler() override {
    return {"SAMPAN_HIPRTC_LIBRARY", places({"hiprtc", "amdhip64"}, {"", ".7", ".6", ".5"})};
  }

  size_t open_blas() override {
    blas_.emplace(Rocblas{{"SAMPAN_ROCBLAS_LIBRARY", places({"rocblas"}, {"", ".5", ".4", ".3"})}});
    call_library(blas_->rocblas_create_handle, &handle_);
    return kBlasWorkspace;
  }

  HipApi own_{api_.library};
  int index_;
  std::optional<Rocblas> blas_;
  void* handle_ = nullptr;
};

}  // namespace

const DriverApi& hip_api() {
  static const auto* const kApi = new DriverApi{
      {"SAMPAN_HIP_LIBRARY", places({"amdhip64", "galaxyhip"}, {"", ".7", ".6", ".5"})}, true};
  return *kApi;
}

std::unique_ptr<Driver> open_hip(int index) { return std::make_unique<HipDriver>(index); }

}  // namespace sampan::gpu::vendor
