#include "backends/gpu/platform.h"

#include <unordered_map>

#include "backends/accelerator/dispatch.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/loop.h"

namespace sampan::gpu {
namespace {

std::unordered_map<const Op*, Kernel>& kernels() {
  static auto* const table = new std::unordered_map<const Op*, Kernel>;
  return *table;
}

}  // namespace

bool add_kernel(const Op& op, Kernel kernel) noexcept {
  return kernels().emplace(&op, kernel).second;
}

bool GpuPlatform::accepts(const Call& call) {
  const auto found = kernels().find(&call.op);
  if (found == kernels().end()) return false;
  return found->second.accepts == nullptr || found->second.accepts(call);
}

void GpuPlatform::run(const Call& call, Outputs outputs, accel::Workspace& /*workspace*/) {
  kernels().at(&call.op).run(call, outputs);
}

bool register_platform(GpuPlatform* platform) noexcept {
  loop_compilers[static_cast<size_t>(platform->type())] = loop_compiler();
  return register_backend(platform->type(), accel::install_kernels(platform));
}

}  // namespace sampan::gpu
