#include "core/backend.h"

#include "runtime/allocator.h"

namespace sampan::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  void* allocate(size_t bytes, int8_t /*index*/) override { return host_allocate(bytes); }
  void release(void* data, size_t bytes, int8_t /*index*/) override { host_free(data, bytes); }
};

[[maybe_unused]] const bool kRegistered = register_backend(DeviceType::Cpu, new CpuBackend);

}  // namespace
}  // namespace sampan::cpu
