// Convolution by cuDNN. Only its algorithms that are matrix products are used, since those give the
// same result on every run, and round as our own kernels do.
#include <algorithm>
#include <climits>
#include <map>

#include "backends/gpu/drivers/vendor.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/switches.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu::vendor {
namespace {

constexpr size_t kMostPlans = 4096;
constexpr size_t kMostWorkspace = size_t{1} << 30U;

using Unknown = ConvolutionLibrary::Unknown;
using Numbers = std::vector<int>;

struct Api {
  Library library;
  SAMPAN_CUDNN_FUNCTIONS(SAMPAN_FIELD)
};

/// All that a plan depends on. There are at least two axes.
struct Geometry {
  Unknown unknown;
  DType dtype;
  bool channels_last;
  int math;
  int groups;
  Numbers image, filter, result, stride, padding, dilation;

  friend auto operator<=>(const Geometry&, const Geometry&) = default;
};

using Descriptor = std::shared_ptr<void>;

struct Plan {
  Descriptor image, filter, result, convolution;
  int algorithm = 0;
  size_t workspace = 0;
};

int type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kCudnnFloat16 : kCudnnBFloat16;
  return dtype == DType::Float32 ? kCudnnFloat32 : kCudnnFloat64;
}

/// With its dimensions in their order in memory.
Array in_order(Array array, bool channels_last) {
  for (int64_t d = 1; channels_last && d + 1 < array.rank(); ++d)
    array = array.transposed(d, d + 1);
  return array;
}

/// cuDNN counts in 32 bits, and knows nothing of an image's rows that no window reaches the end of.
bool is_ordinary(const ConvolutionLibrary::Problem& p) {
  for (const Array* array : {&p.image, &p.filter, &p.result}) {
    if (array->count() == 0 || array->count() > INT_MAX) return false;
  }
  for (size_t d = 0; d < p.stride.size(); ++d) {
    if (p.padding[d] < 0 || std::max({p.padding[d], p.stride[d], p.dilation[d]}) > SHRT_MAX)
      return false;
    const int64_t room =
        p.image.sizes[d + 2] + 2 * p.padding[d] - 1 - (p.filter.sizes[d + 2] - 1) * p.dilation[d];
    if (room < 0 || room / p.stride[d] + 1 != p.result.sizes[d + 2]) return false;
  }
  return is_floating(p.image.dtype());
}

Geometry geometry_of(const ConvolutionLibrary::Problem& p, bool channels_last) {
  const auto numbers = [&](IntRef values, int place, int usual) {
    Numbers all(values.begin(), values.end());
    if (p.stride.size() == 1) all.insert(all.begin() + place, usual);
    return all;
  };
  const DType dtype = p.image.dtype();
  const int single = cudnn_allows_tf32 ? kCudnnUsualMath : kCudnnExactMath;
  return {p.unknown,
          dtype,
          channels_last,
          is_half(dtype)            ? kCudnnTensorMath
          : dtype == DType::Float32 ? single
                                    : kCudnnUsualMath,
          static_cast<int>(p.groups),
          numbers(p.image.sizes, 2, 1),
          numbers(p.filter.sizes, 2, 1),
          numbers(p.result.sizes, 2, 1),
          numbers(p.stride, 0, 1),
          numbers(p.padding, 0, 0),
          numbers(p.dilation, 0, 1)};
}

class Cudnn final : public ConvolutionLibrary {
 public:
  Cudnn(VendorDriver& driver, Library library) : driver_(driver), api_{std::move(library)} {
    driver_.call_library(api_.cudnnCreate, &handle_);
  }

  int version() override {
    int number = 0;
    for (const int property : {0, 1, 2}) {  // major, minor, patch
      int part = 0;
      driver_.call_library(api_.cudnnGetProperty, property, &part);
      number = 100 * number + part;
    }
    return number;
  }

  bool convolve(const Problem& p) override {
    if (!is_ordinary(p)) return false;
    const auto is_last = [](const Array& a) { return a.size(1) > 1 && a.step(1) == 1; };
    const bool channels_last = is_last(p.unknown == Unknown::Result ? p.result : p.image);
    const std::shared_ptr<const Plan> plan = plan_for(geometry_of(p, channels_last));
    if (!plan) return false;

    // In the order of Unknown.
    std::array<Array, 3> given = {p.result, p.image, p.filter};
    std::array<Array, 3> packed;
    const auto sought = static_cast<size_t>(p.unknown);
    for (size_t k = 0; k < given.size(); ++k) {
      const Array& array = given[k] = in_order(given[k], channels_last);
      packed[k] = array.is_packed() ? array : Array::temporary(array.sizes, array.dtype());
      if (k != sought && packed[k].data != array.data) copy(packed[k], array);
    }
    accel::Workspace::current().stream().submit(
        [this, plan, unknown = p.unknown, factors = Factors(p.image.dtype(), 0), y = packed[0].data,
         x = packed[1].data, w = packed[2].data,
         workspace = library_workspace(plan->workspace)](accel::Stream& stream) {
          const auto run = [&](const auto& entry, void* a_is, void* a, void* b_is, void* b,
                               void* out_is, void* out) {
            driver_.call_library(api_.cudnnSetStream, handle_, stream.handle);
            driver_.call_library(entry, handle_, factors.alpha(), a_is, a, b_is, b,
                                 plan->convolution.get(), plan->algorithm, workspace,
                                 plan->workspace, factors.beta(), out_is, out);
          };
          void* const image = plan->image.get();
          void* const filter = plan->filter.get();
          void* const result = plan->result.get();
          switch (unknown) {
            case Unknown::Result:
              return run(api_.cudnnConvolutionForward, image, x, filter, w, result, y);
            case Unknown::Image:
              return run(api_.cudnnConvolutionBackwardData, filter, w, result, y, image, x);
            case Unknown::Filter:
              return run(api_.cudnnConvolutionBackwardFilter, image, x, result, y, filter, w);
          }
        });
    if (packed[sought].data != given[sought].data) copy(given[sought], packed[sought]);
    return true;
  }

 private:
  /// Null if cuDNN does not support it.
  std::shared_ptr<const Plan> plan_for(const Geometry& geometry) {
    if (const auto found = plans_.find(geometry); found != plans_.end()) return found->second;
    if (plans_.size() == kMostPlans) plans_.clear();
    std::shared_ptr<const Plan>& plan = plans_[geometry];
    try {
      plan = make_plan(geometry);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it refuses even to describe some
    }
    return plan;
  }

  Descriptor make(const Entry<void**>& create, const Entry<void*>& destroy) {
    void* descriptor = nullptr;
    driver_.call_library(create, &descriptor);
    return {descriptor, destroy.call};
  }

  Descriptor describe_images(const Geometry& g, const Numbers& sizes) {
    const int rank = static_cast<int>(sizes.size());
    Numbers steps(rank, 1);
    int step = g.channels_last ? sizes[1] : 1;
    for (int d = rank - 1; d >= 0; --d) {
      if (d != 1 || !g.channels_last) steps[d] = std::exchange(step, step * sizes[d]);
    }
    Descriptor made = make(api_.cudnnCreateTensorDescriptor, api_.cudnnDestroyTensorDescriptor);
    driver_.call_library(api_.cudnnSetTensorNdDescriptor, made.get(), type_of(g.dtype), rank,
                         sizes.data(), steps.data());
    return made;
  }

  std::shared_ptr<const Plan> make_plan(const Geometry& g) {
    Plan plan{describe_images(g, g.image),
              make(api_.cudnnCreateFilterDescriptor, api_.cudnnDestroyFilterDescriptor),
              describe_images(g, g.result),
              make(api_.cudnnCreateConvolutionDescriptor, api_.cudnnDestroyConvolutionDescriptor)};
    const int rank = static_cast<int>(g.filter.size());
    void* const how = plan.convolution.get();
    driver_.call_library(api_.cudnnSetFilterNdDescriptor, plan.filter.get(), type_of(g.dtype),
                         g.channels_last ? kCudnnChannelsLast : kCudnnChannelsFirst, rank,
                         g.filter.data());
    driver_.call_library(api_.cudnnSetConvolutionNdDescriptor, how, rank - 2, g.padding.data(),
                         g.stride.data(), g.dilation.data(), kCudnnCorrelation,
                         type_of(compute_dtype(g.dtype)));
    driver_.call_library(api_.cudnnSetConvolutionGroupCount, how, g.groups);
    driver_.call_library(api_.cudnnSetConvolutionMathType, how, g.math);

    const auto takes = [&](const auto& entry, const Descriptor& a, const Descriptor& b,
                           const Descriptor& out, int algorithm) {
      plan.algorithm = algorithm;
      return entry.call(handle_, a.get(), b.get(), how, out.get(), algorithm, &plan.workspace) ==
                 0 &&
             plan.workspace <= kMostWorkspace;
    };
    const auto forward = [&](int algorithm) {
      return takes(api_.cudnnGetConvolutionForwardWorkspaceSize, plan.image, plan.filter,
                   plan.result, algorithm);
    };
    const bool supported = g.unknown == Unknown::Result
                               ? forward(kCudnnIndexedProduct) || forward(kCudnnProduct)
                           : g.unknown == Unknown::Image
                               ? takes(api_.cudnnGetConvolutionBackwardDataWorkspaceSize,
                                       plan.filter, plan.result, plan.image, kCudnnImageProduct)
                               : takes(api_.cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                       plan.image, plan.result, plan.filter, kCudnnFilterProduct);
    return supported ? std::make_shared<Plan>(std::move(plan)) : nullptr;
  }

  VendorDriver& driver_;
  Api api_;
  void* handle_ = nullptr;
  std::map<Geometry, std::shared_ptr<const Plan>> plans_;
};

}  // namespace

std::unique_ptr<ConvolutionLibrary> open_cudnn(VendorDriver& driver, Library library) {
  return std::make_unique<Cudnn>(driver, std::move(library));
}

}  // namespace sampan::gpu::vendor
