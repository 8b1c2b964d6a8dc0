#include "backends/gpu/drivers/vendor.h"

#include <cstdio>
#include <utility>

#include "backends/gpu/platform.h"
#include "core/check.h"

namespace sampan::gpu::vendor {
namespace {

/// Devices answer to "cuda" whichever vendor's they are.
class VendorPlatform final : public GpuPlatform {
 public:
  VendorPlatform() : GpuPlatform(DeviceType::Cuda) {}

 private:
  static int count_of(const DriverApi& api) {
    int count = 0;
    int status = api.initialize.call(0);
    if (status == 0) status = api.count_devices.call(&count);
    SAMPAN_CHECK(status == 0 && count > 0, RuntimeError, "the driver finds no device (status {})",
                 status);
    return count;
  }

  int discover() override {
    try {
      return count_of(cuda_api());
    } catch (const Error& nvidia) {
      try {
        is_amd_ = true;
        return count_of(hip_api());
      } catch (const Error& amd) {
        SAMPAN_FAIL(RuntimeError, "for CUDA, {}; for HIP, {}", nvidia.what(), amd.what());
      }
    }
  }

  std::unique_ptr<accel::Accelerator> open(int index) override {
    return is_amd_ ? open_hip(index) : open_cuda(index);
  }

  bool is_amd_ = false;
};

[[maybe_unused]] const bool kRegistered = register_platform(new VendorPlatform);

}  // namespace

void VendorDriver::check(int status, const char* function) {
  if (status == 0) return;
  detail::raise(status == kOutOfMemory ? ErrorKind::OutOfMemoryError : ErrorKind::RuntimeError,
                text("{} failed with error {}: {}", function, status, error_text(status)));
}

void VendorDriver::check_library(int status, const char* function) {
  SAMPAN_CHECK(status == 0, RuntimeError, "{} failed with status {}", function, status);
}

void VendorDriver::describe(int device) {
  char name[256] = {};
  size_t free = 0;
  size_t total = 0;
  call(api_.get_name, name, sizeof(name) - 1, device);
  call(api_.memory_info, &free, &total);
  call(api_.version, &driver_version_);
  properties_.name = name;
  properties_.driver_version = text("{} {}", api_.is_amd ? "HIP" : "CUDA", driver_version_);
  properties_.total_memory = total;
}

void* VendorDriver::allocate(size_t bytes, accel::Tier /*tier*/) {
  void* data = nullptr;
  return attempt(kOutOfMemory, api_.allocate, &data, bytes) ? data : nullptr;
}

void* VendorDriver::allocate_pinned(size_t bytes) {
  void* data = nullptr;
  return attempt(kOutOfMemory, api_.allocate_pinned, &data, bytes, kPortable) ? data : nullptr;
}

std::optional<uint64_t> VendorDriver::free_memory() {
  size_t free = 0;
  size_t total = 0;
  call(api_.memory_info, &free, &total);
  return free;
}

void VendorDriver::copy(Handle stream, void* to, const void* from, size_t bytes,
                        accel::Direction way) {
  const auto& entry = way == accel::Direction::ToDevice ? api_.upload
                      : way == accel::Direction::ToHost ? api_.download
                                                        : api_.copy;
  call(entry, to, from, bytes, stream);
}

Handle VendorDriver::create_stream() {
  Handle stream = nullptr;
  call(api_.create_stream, &stream, kNonBlocking);
  return stream;
}

Handle VendorDriver::create_event(bool timed) {
  Handle event = nullptr;
  call(api_.create_event, &event, timed ? 0 : kUntimed);
  return event;
}

double VendorDriver::milliseconds_between(Handle start, Handle end) {
  float milliseconds = 0;
  call(api_.elapsed_time, &milliseconds, start, end);
  return milliseconds;
}

Handle VendorDriver::end_capture(Handle stream) {
  Handle graph = nullptr;
  Handle instance = nullptr;
  call(api_.end_capture, stream, &graph);
  const int status = api_.instantiate.call(&instance, graph, 0);
  call(api_.destroy_graph, graph);
  check(status, api_.instantiate.name);
  return instance;
}

const CompilerApi& VendorDriver::compiler() {
  if (!compiler_) compiler_.emplace(CompilerApi{open_compiler(), api_.is_amd});
  return *compiler_;
}

std::string VendorDriver::target() {
  int major = 0;
  int minor = 0;
  compiler().version.call(&major, &minor);
  std::string words = text("{} compiler {}.{}", properties_.driver_version, major, minor);
  for (const std::string& option : options_) words += " " + option;
  return words;
}

Handle VendorDriver::build(const std::string& source, std::string& binary) {
  const CompilerApi& rtc = compiler();
  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());
  activate();
  void* program = nullptr;
  int status = rtc.create.call(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  SAMPAN_CHECK(status == 0, RuntimeError, "{} failed with status {}", rtc.create.name, status);
  status = rtc.compile.call(program, static_cast<int>(options.size()), options.data());
  // The code, or the log of why there is none.
  size_t size = 0;
  (status == 0 ? rtc.code_size : rtc.log_size).call(program, &size);
  std::string result(size, '\0');
  (status == 0 ? rtc.code : rtc.log).call(program, result.data());
  rtc.destroy.call(&program);
  SAMPAN_CHECK(status == 0, RuntimeError, "{} cannot compile a kernel ({}):\n{}", properties_.name,
               target(), result.c_str());
  binary = std::move(result);
  void* module = nullptr;
  void* kernel = nullptr;
  call(api_.load_module, &module, binary.data());
  call(api_.get_function, &kernel, module, "run");
  return kernel;
}

Handle VendorDriver::load(const std::string& binary) {
  void* module = nullptr;
  void* kernel = nullptr;
  activate();
  const bool loaded = api_.load_module.call(&module, binary.data()) == 0 &&
                      api_.get_function.call(&kernel, module, "run") == 0;
  return loaded ? kernel : nullptr;
}

void VendorDriver::launch(Handle stream, Handle kernel, int64_t blocks, Span<int64_t> words,
                          Span<uint16_t> /*pointers*/) {
  void* arguments[] = {const_cast<int64_t*>(words.data())};
  call(api_.launch, kernel, blocks, 1, 1, kThreads, 1, 1, 0, stream, arguments, nullptr);
}

std::optional<size_t> VendorDriver::blas_workspace() {
  open_once(blas_workspace_, "matrix products", [&] { return open_blas(); });
  return blas_workspace_;
}

void VendorDriver::note_missing(std::string_view purpose, const Error& error) const {
  // Not through warn(), whose handler may wait for a thread that waits for this device.
  std::fputs(
      text("sampan: {} on {} will be slow: {}\n", purpose, properties_.name, error.what()).c_str(),
      stderr);
}

}  // namespace sampan::gpu::vendor
