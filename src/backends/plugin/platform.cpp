// Loading a plug-in, and running its kernels.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <memory>

#include "backends/accelerator/dispatch.h"
#include "backends/plugin/call.h"
#include "backends/plugin/device.h"
#include "core/check.h"
#include "core/registry.h"
#include "core/spine.h"
#include "sampan/accelerator.h"
#include "schema/creation.h"

namespace sampan {
namespace plugin {
namespace {

using Kernels = std::map<std::pair<const Op*, DType>, const SampanKernel*>;

// clang-format off
#define SAMPAN_REQUIRED(X)                                                                       \
  X(device_type) X(last_error) X(initialize) X(finalize) X(device_count) X(set_device)           \
  X(get_device) X(synchronize_device) X(get_properties) X(allocate) X(release)                   \
  X(allocate_pinned) X(release_pinned) X(fill) X(copy) X(create_stream) X(destroy_stream)        \
  X(query_stream) X(synchronize_stream) X(wait_event) X(add_callback) X(create_event)            \
  X(destroy_event) X(record_event) X(query_event) X(synchronize_event)
#define SAMPAN_COLLECTIVES(X)                                                                    \
  X(collectives->make_identity) X(collectives->create) X(collectives->destroy)                   \
  X(collectives->all_reduce) X(collectives->broadcast) X(collectives->all_gather)                \
  X(collectives->reduce_scatter) X(collectives->send) X(collectives->receive)
// clang-format on

void check_table(const SampanPlugin& table) {
  SAMPAN_CHECK(table.abi_major == SAMPAN_ABI_MAJOR, RuntimeError,
               "its ABI version is {}.{}, but Sampan's is {}.{}", table.abi_major, table.abi_minor,
               SAMPAN_ABI_MAJOR, SAMPAN_ABI_MINOR);
  constexpr size_t kLeast = offsetof(SampanPlugin, copy_from_peer);
  SAMPAN_CHECK(table.struct_size >= kLeast, RuntimeError,
               "its table has {} bytes, but the required entries take {}", table.struct_size,
               kLeast);
#define SAMPAN_REQUIRE(entry) \
  SAMPAN_CHECK(table.entry != nullptr, RuntimeError, "its required entry '{}' is null", #entry);
  SAMPAN_REQUIRED(SAMPAN_REQUIRE)
  if (table.kernel_count != 0) SAMPAN_REQUIRE(kernels)
  if (table.begin_capture != nullptr) {
    SAMPAN_REQUIRE(end_capture) SAMPAN_REQUIRE(launch_graph) SAMPAN_REQUIRE(destroy_graph)
  }
  if (table.begin_range != nullptr) SAMPAN_REQUIRE(end_range)
  if (table.collectives != nullptr) {
    SAMPAN_CHECK(table.collectives->struct_size >= sizeof(SampanCollectives), RuntimeError,
                 "its table of collectives has {} bytes, but the entries take {}",
                 table.collectives->struct_size, sizeof(SampanCollectives));
    SAMPAN_COLLECTIVES(SAMPAN_REQUIRE)
  }
  const std::string_view name = table.device_type;
  SAMPAN_CHECK(!name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
                                    std::string_view::npos,
               RuntimeError, "its device type '{}' is not a lower-case word", name);
}

Kernels kernels_of(const SampanPlugin& table) {
  Kernels kernels;
  for (const SampanKernel& kernel : Span<SampanKernel>(table.kernels, table.kernel_count)) {
    const std::string_view name = kernel.operation != nullptr ? kernel.operation : "";
    const SchemaEntry* found = find_operation(name);
    SAMPAN_CHECK(found != nullptr && found->op->infer != nullptr && !found->op->is_view,
                 RuntimeError, "it has a kernel for '{}', which is no primitive or fused operation",
                 name);
    SAMPAN_CHECK(kernel.run != nullptr && static_cast<size_t>(kernel.dtype) < kDTypeCount,
                 RuntimeError, "its kernel for '{}' is null, or has the unknown dtype {}", name,
                 kernel.dtype);
    kernels[{found->op, static_cast<DType>(kernel.dtype)}] = &kernel;
  }
  return kernels;
}

DType dtype_of(const Call& call) {
  const Param* param = call.op.params.begin();
  if (param->is_tensor()) {
    for (const Tensor& input : call.inputs) {
      if (input.defined()) return input.dtype();
    }
  }
  for (const Attr& attr : call.attrs) {
    while (param->is_tensor()) ++param;
    if (param++->type == Param::Type::DType && !attr.is_none()) return attr.as<DType>();
  }
  return DType::Int64;
}

bool fills_with_zeros(const Call& call) {
  if (&call.op != &op::RawFull::op) return false;
  const Complex<double> value = op::RawFull::unpack(call).value.to_complex();
  return std::bit_cast<uint64_t>(value.real) == 0 && std::bit_cast<uint64_t>(value.imag) == 0;
}

SampanStatus give_scratch(void* context, size_t bytes, void** data) {
  try {
    *data = static_cast<accel::Workspace*>(context)->take(bytes);
    return SAMPAN_OK;
  } catch (const std::exception&) {
    return SAMPAN_OUT_OF_MEMORY;
  }
}

const Table& table_for(const accel::Stream& stream) {
  return static_cast<PluginDevice&>(stream.runtime.accelerator()).use();
}

class PluginPlatform final : public accel::Platform {
 public:
  PluginPlatform(DeviceType type, std::unique_ptr<Table> table, Kernels kernels)
      : Platform(type), table_(std::move(table)), kernels_(std::move(kernels)) {}

  bool accepts(const Call& call) override { return fills_with_zeros(call) || kernel_for(call); }

  void run(const Call& call, Outputs outputs, accel::Workspace& workspace) override {
    if (fills_with_zeros(call)) {
      const Tensor& out = outputs[0];
      return workspace.stream().submit(
          [data = out.mutable_data(),
           bytes = out.count() * itemsize(out.dtype())](accel::Stream& on) {
            const Table& table = table_for(on);
            table.check(table.fill(static_cast<SampanStream>(on.handle), data, 0, bytes));
          });
    }
    const auto described =
        std::make_shared<Description>(call, workspace.stream().runtime.device, &outputs);
    workspace.stream().submit([described, kernel = kernel_for(call)](accel::Stream& on) {
      accel::Workspace scratch(on, kernel->operation);
      SampanCall view = described->view();
      view.stream = static_cast<SampanStream>(on.handle);
      view.scratch = give_scratch;
      view.scratch_context = &scratch;
      const Table& table = table_for(on);
      if (table.begin_range != nullptr)
        table.check(table.begin_range(view.stream, kernel->operation));
      const SampanStatus status = kernel->run(&view);
      if (table.begin_range != nullptr) table.end_range(view.stream);
      table.check(status);
    });
  }

  void finalize() {
    if (!initialized_) return;
    for (const accel::Runtime* runtime : open_runtimes()) {
      accel::ignoring_failure([&] { static_cast<PluginDevice&>(runtime->accelerator()).close(); });
    }
    table_->finalized = true;
    table_->finalize();
  }

 private:
  const SampanKernel* kernel_for(const Call& call) const {
    const auto found = kernels_.find({&call.op, dtype_of(call)});
    if (found == kernels_.end()) return nullptr;
    for (const Tensor& input : call.inputs) {
      if (input.defined() && (input.is_conj() || input.is_neg())) return nullptr;
    }
    if (found->second->accepts == nullptr) return found->second;
    const Description described(call, device_of(call));
    const SampanCall view = described.view();
    return found->second->accepts(&view) == SAMPAN_OK ? found->second : nullptr;
  }

  int discover() override {
    table_->check(table_->initialize());
    initialized_ = true;
    static const int kAtExit [[maybe_unused]] = std::atexit([] {
      for (size_t type = 0; type < kDeviceTypeCount && !accel::is_forked(); ++type) {
        auto* own = dynamic_cast<PluginPlatform*>(find_backend(static_cast<DeviceType>(type)));
        if (own != nullptr) own->finalize();
      }
    });
    int32_t count = 0;
    table_->check(table_->device_count(&count));
    return std::max(count, 0);
  }

  std::unique_ptr<accel::Accelerator> open(int index) override {
    return std::make_unique<PluginDevice>(*table_, index);
  }

  std::unique_ptr<Table> table_;
  Kernels kernels_;
  bool initialized_ = false;
};

DeviceType load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) SAMPAN_FAIL(OSError, "{}", dlerror());
  auto* entry =
      reinterpret_cast<decltype(&sampan_plugin_entry)>(dlsym(library, "sampan_plugin_entry"));
  SAMPAN_CHECK(entry != nullptr, RuntimeError, "it does not export sampan_plugin_entry");
  SampanPlugin given{};
  const SampanStatus status = entry(&given, sizeof(given));
  SAMPAN_CHECK(status == SAMPAN_OK, RuntimeError, "its entry point failed with status {}", status);
  // What lies beyond the size that it states is not part of its table.
  auto table = std::make_unique<Table>();
  std::memcpy(static_cast<SampanPlugin*>(table.get()), &given,
              std::clamp(given.struct_size, offsetof(SampanPlugin, device_type), sizeof(given)));
  check_table(*table);
  Kernels kernels = kernels_of(*table);
  return add_device_type(given.device_type, [&](DeviceType type) -> Backend* {
    return accel::install_kernels(new PluginPlatform(type, std::move(table), std::move(kernels)));
  });
}

}  // namespace
}  // namespace plugin

DeviceType load_plugin(const std::string& path) {
  try {
    return plugin::load(path);
  } catch (Error& error) {
    error.blame(text("the plug-in {} is refused", path));
    throw;
  }
}

}  // namespace sampan
