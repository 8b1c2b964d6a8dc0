// Fourier transforms by cuFFT, whose plans work in the stream's scratch.
#include <map>
#include <tuple>

#include "backends/gpu/drivers/vendor.h"
#include "backends/gpu/kernel.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu::vendor {
namespace {

/// Each holds tables on the device.
constexpr size_t kMostPlans = 256;

struct Api {
  Library library;
  SAMPAN_CUFFT_FUNCTIONS(SAMPAN_FIELD)
};

class Cufft final : public FourierLibrary {
 public:
  Cufft(VendorDriver& driver, Library library) : driver_(driver), api_{std::move(library)} {}

  void transform(const Array& out, const Array& input, int64_t n, bool inverse) override {
    accel::Stream& stream = accel::Workspace::current().stream();
    const Key key{input.dtype(), out.dtype(), n, out.count() / out.size(-1)};
    // A graph may be replayed at any time, so the plans that it uses are kept for good.
    const bool is_captured = stream.pool != 0;
    std::map<Key, Plan>& plans = is_captured ? captured_ : plans_;
    if (!plans.contains(key)) {
      if (!is_captured && plans.size() == kMostPlans) drop_plans(stream.runtime);
      plans.emplace(key, make_plan(key, input.size(-1), out.size(-1)));
    }
    const Plan plan = plans.at(key);
    stream.submit([this, plan, inverse, from = input.data, to = out.data,
                   workspace = library_workspace(plan.workspace)](accel::Stream& on) {
      driver_.call_library(api_.cufftSetStream, plan.handle, on.handle);
      driver_.call_library(api_.cufftSetWorkArea, plan.handle, workspace);
      driver_.call_library(api_.cufftXtExec, plan.handle, from, to,
                           inverse ? kCufftInverse : kCufftForward);
    });
  }

 private:
  /// The dtypes of the input and the output, the length, and the number of lines.
  using Key = std::tuple<DType, DType, int64_t, int64_t>;
  struct Plan {
    int handle = 0;
    size_t workspace = 0;
  };

  Plan make_plan(const Key& key, int64_t given, int64_t made) {
    const auto [from, to, n, lines] = key;
    long long length = n;
    Plan plan;
    driver_.call_library(api_.cufftCreate, &plan.handle);
    try {
      driver_.call_library(api_.cufftSetAutoAllocation, plan.handle, 0);
      driver_.call_library(api_.cufftXtMakePlanMany, plan.handle, 1, &length, nullptr, 1, given,
                           cuda_type(from), nullptr, 1, made, cuda_type(to), lines, &plan.workspace,
                           cuda_type(complex_dtype(from)));
    } catch (const Error&) {
      api_.cufftDestroy.call(plan.handle);
      throw;
    }
    return plan;
  }

  void drop_plans(accel::Runtime& runtime) {
    runtime.drain();
    for (const auto& entry : std::exchange(plans_, {})) {
      driver_.call_library(api_.cufftDestroy, entry.second.handle);
    }
  }

  VendorDriver& driver_;
  Api api_;
  std::map<Key, Plan> plans_;
  std::map<Key, Plan> captured_;
};

}  // namespace

std::unique_ptr<FourierLibrary> open_cufft(VendorDriver& driver, Library library) {
  return std::make_unique<Cufft>(driver, std::move(library));
}

}  // namespace sampan::gpu::vendor
