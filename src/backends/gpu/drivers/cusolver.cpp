// Dense factorisations by cuSOLVER, a matrix at a time.
#include "backends/gpu/drivers/vendor.h"
#include "backends/gpu/kernel.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu::vendor {
namespace {

struct Api {
  Library library;
  SAMPAN_CUSOLVER_FUNCTIONS(SAMPAN_FIELD)
};

/// Becomes a pointer to whatever a function wants.
struct Address {
  template <class T>
  operator T*() const {
    return static_cast<T*>(data);
  }

  void* data;
};

class Cusolver final : public SolverLibrary {
 public:
  Cusolver(VendorDriver& driver, Library library) : driver_(driver), api_{std::move(library)} {
    driver_.call_library(api_.cusolverDnCreate, &handle_);
    driver_.call_library(api_.cusolverDnCreateParams, &options_);
  }

  Array solve(const Problem& problem) override {
    const Array info = Array::temporary(problem.a.size(0), DType::Int32);
    driver_.call_library(api_.cusolverDnSetStream, handle_,
                         accel::Workspace::current().stream().handle);
    for (int64_t i = 0; i < info.size(0); ++i) {
      const Step step("solver");
      solve_one(problem, i, {info.narrowed(0, i, 1).data});
    }
    return info;
  }

 private:
  void solve_one(const Problem& p, int64_t index, Address info) {
    const auto own = [&](const Array& array) { return Address{array.narrowed(0, index, 1).data}; };
    accel::Stream& stream = accel::Workspace::current().stream();
    size_t on_device = 0;
    size_t on_host = 0;
    const auto measure = [&](const auto& entry, auto... arguments) {
      driver_.call_library(entry, handle_, options_, arguments..., &on_device, &on_host);
    };
    const auto start = [&](const auto& entry, auto... arguments) {
      const Ref<Storage> host = stream.runtime.allocate_pinned(on_host);
      driver_.call_library(entry, handle_, options_, arguments..., library_workspace(on_device),
                           on_device, host->data(), on_host, info);
      stream.keep_until_done(host);
    };
    const auto run = [&](const auto& sizes, const auto& routine, auto... arguments) {
      measure(sizes, arguments...);
      start(routine, arguments...);
    };
    const int64_t m = p.a.size(1);
    const int64_t n = p.a.size(2);
    const int type = cuda_type(p.a.dtype());
    const int real = cuda_type(real_dtype(p.a.dtype()));
    const Address a = own(p.a);
    const Address numbers = own(p.numbers);
    switch (p.routine) {
      case Routine::Cholesky:
        return run(api_.cusolverDnXpotrf_bufferSize, api_.cusolverDnXpotrf, kLowerTriangle, n, type,
                   a, n, type);
      case Routine::Lu:
        measure(api_.cusolverDnXgetrf_bufferSize, m, n, type, a, m, type);
        return start(api_.cusolverDnXgetrf, m, n, type, a, m, numbers, type);
      case Routine::Qr:
        return run(api_.cusolverDnXgeqrf_bufferSize, api_.cusolverDnXgeqrf, m, n, type, a, m, type,
                   numbers, type);
      case Routine::FormQ:
        return form_q(p, a, numbers, info);
      case Routine::Eigh:
        return run(api_.cusolverDnXsyevd_bufferSize, api_.cusolverDnXsyevd,
                   p.with_vectors ? kWithVectors : kWithoutVectors, kLowerTriangle, n, type, a, n,
                   real, numbers, type);
      case Routine::Svd: {
        const signed char job = !p.with_vectors ? 'N' : p.u.size(2) > n ? 'A' : 'S';
        return run(api_.cusolverDnXgesvd_bufferSize, api_.cusolverDnXgesvd, job, job, m, n, type, a,
                   m, real, numbers, type, own(p.u), m, type, own(p.vh), n, type);
      }
    }
  }

  /// This routine has only a function for each dtype, with 32-bit sizes.
  void form_q(const Problem& p, Address a, Address factors, Address info) {
    const auto m = static_cast<int>(p.a.size(1));
    const auto n = static_cast<int>(p.a.size(2));
    const auto k = static_cast<int>(p.numbers.size(1));
    const auto run = [&](const auto& measure, const auto& routine) {
      int count = 0;
      driver_.call_library(measure, handle_, m, n, k, a, m, factors, &count);
      const Address work{library_workspace(count * itemsize(p.a.dtype()))};
      driver_.call_library(routine, handle_, m, n, k, a, m, factors, work, count, info);
    };
    switch (p.a.dtype()) {
      case DType::Float32:
        return run(api_.cusolverDnSorgqr_bufferSize, api_.cusolverDnSorgqr);
      case DType::Float64:
        return run(api_.cusolverDnDorgqr_bufferSize, api_.cusolverDnDorgqr);
      case DType::Complex64:
        return run(api_.cusolverDnCungqr_bufferSize, api_.cusolverDnCungqr);
      default:
        return run(api_.cusolverDnZungqr_bufferSize, api_.cusolverDnZungqr);
    }
  }

  VendorDriver& driver_;
  Api api_;
  void* handle_ = nullptr;
  void* options_ = nullptr;
};

}  // namespace

std::unique_ptr<SolverLibrary> open_cusolver(VendorDriver& driver, Library library) {
  return std::make_unique<Cusolver>(driver, std::move(library));
}

}  // namespace sampan::gpu::vendor
