#pragma once

#include "backends/gpu/building_blocks.h"
#include "backends/gpu/launch.h"
#include "runtime/device/scratch.h"
#include "sampan/op.h"

namespace sampan::gpu {

bool add_kernel(const Op& op, Kernel kernel) noexcept;

template <class Args, auto run, auto accepts = nullptr>
bool add_kernel() noexcept {
  Kernel kernel{[](const Call& c, Outputs out) { run(Args::unpack(c), out); }};
  if constexpr (!std::is_null_pointer_v<decltype(accepts)>) {
    kernel.accepts = [](const Call& c) -> bool { return accepts(Args::unpack(c)); };
  }
  return add_kernel(Args::op, kernel);
}

/// A scope whose temporaries are released at its end.
class Step : public accel::Workspace {
 public:
  explicit Step(std::string_view name) : Workspace(current().stream(), name) {}
};

/// Scratch that is aligned as the vendors' libraries need.
inline std::byte* library_workspace(size_t bytes) {
  constexpr size_t kAlignment = 256;
  std::byte* const start = accel::Workspace::current().take(bytes + kAlignment);
  return start + -reinterpret_cast<uintptr_t>(start) % kAlignment;
}

/// In the device's memory, even if it is a host tensor without dimensions.
inline Array resident(const Tensor& tensor) {
  const Array array = tensor;
  return array.present() && !array.in_memory() ? array.converted(tensor.dtype()) : array;
}

/// With at least one dimension, for operations that treat none as one of size 1.
inline Array as_lines(const Tensor& tensor) {
  return resident(tensor).padded(tensor.defined() && tensor.dim() == 0 ? 1 : 0);
}

inline Array flat(const Array& array) { return array.merged(0, array.rank()); }

/// For an optional weight.
inline Array or_one(const Tensor& tensor) { return tensor.defined() ? tensor : Array::number(1); }

}  // namespace sampan::gpu

/// At namespace scope, makes `void run(const op::Name&, Outputs)` the kernel of an operation on
/// every GPU. A fused operation may add `bool accepts(const op::Name&)` as a third argument.
#define SAMPAN_GPU_KERNEL(Name, ...)                     \
  [[maybe_unused]] static const bool kRegistered##Name = \
      ::sampan::gpu::add_kernel<::sampan::op::Name, __VA_ARGS__>()
