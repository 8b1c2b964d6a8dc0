// The OpenCL driver, for version 1.2 with double precision.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "backends/gpu/driver.h"
#include "backends/gpu/platform.h"
#include "core/check.h"
#include "runtime/library.h"

namespace sampan::gpu {
namespace {

// clang-format off
#define SAMPAN_OPENCL_FUNCTIONS(X)                                                                 \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) X(clCreateBuffer)    \
  X(clReleaseMemObject) X(clCreateCommandQueue) X(clFlush) X(clFinish) X(clEnqueueReadBuffer)      \
  X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject)  \
  X(clEnqueueMarkerWithWaitList) X(clEnqueueBarrierWithWaitList) X(clGetEventInfo)                 \
  X(clWaitForEvents) X(clReleaseEvent) X(clGetEventProfilingInfo) X(clCreateProgramWithSource)     \
  X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramBuildInfo) X(clGetProgramInfo)      \
  X(clReleaseProgram) X(clCreateKernel) X(clSetKernelArg) X(clEnqueueNDRangeKernel)
// clang-format on

struct Api {
  Api() {
    const Library library("SAMPAN_OPENCL_LIBRARY", {"libOpenCL.so.1", "libOpenCL.so"});
#define SAMPAN_FIND(name) library.find(name, #name);
    SAMPAN_OPENCL_FUNCTIONS(SAMPAN_FIND)
  }
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SAMPAN_DECLARE(name) decltype(&::name) name = nullptr;
  SAMPAN_OPENCL_FUNCTIONS(SAMPAN_DECLARE)
};

const Api& api() {
  static const Api kApi;
  return kApi;
}

void check(cl_int status, const char* function) {
  SAMPAN_CHECK(status != CL_MEM_OBJECT_ALLOCATION_FAILURE, OutOfMemoryError,
               "the OpenCL device ran out of memory in {}", function);
  SAMPAN_CHECK(status == CL_SUCCESS, RuntimeError, "{} failed with OpenCL error {}", function,
               status);
}

#define SAMPAN_CL(name, ...) check(api().name(__VA_ARGS__), #name)
/// For the functions that return their result, and take a place for their status last.
#define SAMPAN_CL_MAKE(name, ...)                  \
  [&] {                                            \
    cl_int status = CL_SUCCESS;                    \
    auto* made = api().name(__VA_ARGS__, &status); \
    check(status, #name);                          \
    return made;                                   \
  }()

template <class T>
T info(cl_device_id device, cl_device_info what) {
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    SAMPAN_CL(clGetDeviceInfo, device, what, 0, nullptr, &size);
    std::string value(size, '\0');
    SAMPAN_CL(clGetDeviceInfo, device, what, size, value.data(), nullptr);
    return value.substr(0, value.find('\0'));
  } else {
    T value{};
    SAMPAN_CL(clGetDeviceInfo, device, what, sizeof(T), &value, nullptr);
    return value;
  }
}

/// The latest of a series of OpenCL's events, each of which stands for one command.
class Mark {
 public:
  void set(cl_event event) {
    const std::lock_guard lock(mutex_);
    event_ = {event, api().clReleaseEvent};
  }
  std::shared_ptr<_cl_event> get() {
    const std::lock_guard lock(mutex_);
    return event_;
  }
  bool is_passed() {
    cl_int status = CL_COMPLETE;
    if (const auto event = get()) {
      SAMPAN_CL(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
                &status, nullptr);
    }
    if (status < 0) check(status, "a queued command");
    return status == CL_COMPLETE;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<_cl_event> event_;
};

struct Queue {
  cl_command_queue queue = nullptr;
  Mark last;
};

Queue& queue_of(Handle stream) { return *static_cast<Queue*>(stream); }
Mark& mark_of(Handle event) { return *static_cast<Mark*>(event); }

/// Takes the event of a command that has just been queued, and gets the device started on it.
void started(Queue& queue, cl_event event) {
  queue.last.set(event);
  SAMPAN_CL(clFlush, queue.queue);
}

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(cl_device_id device) : device_(device) {
    properties_.name = info<std::string>(device, CL_DEVICE_NAME);
    SAMPAN_CHECK(
        info<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0 &&
            std::cmp_greater_equal(info<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), kThreads),
        RuntimeError, "{} lacks double precision, or work-groups of {}", properties_.name,
        kThreads);
    const auto version = info<std::string>(device, CL_DEVICE_VERSION);
    properties_.driver_version = version + " " + info<std::string>(device, CL_DRIVER_VERSION);
    properties_.total_memory = info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    properties_.processors = info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
    properties_.is_host = (info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    // PoCL keeps what it compiles, and asking it for a binary compiles the kernel a second time.
    caches_itself_ =
        version.find("PoCL") != std::string::npos || version.find("pocl") != std::string::npos;
    if ((info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    context_ = SAMPAN_CL_MAKE(clCreateContext, nullptr, 1, &device_, nullptr, nullptr);
    mapping_queue_ = SAMPAN_CL_MAKE(clCreateCommandQueue, context_, device_, 0);
  }

  void* allocate(size_t bytes, accel::Tier /*tier*/) override {
    const std::lock_guard lock(mutex_);
    // Drivers allocate lazily, and would fail only once the buffer is used.
    if (bytes > properties_.total_memory - used_) return nullptr;
    cl_mem buffer = api().clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
    if (buffer == nullptr) return nullptr;
    used_ += bytes;
    while (buffers_.contains(next_slot_)) next_slot_ = (next_slot_ + 1) % kSlots;
    buffers_[next_slot_] = {buffer, bytes};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>((kSlots + next_slot_) << kOffsetBits);
  }

  void release(void* data, accel::Tier /*tier*/) override {
    const std::lock_guard lock(mutex_);
    const auto [buffer, bytes] =
        buffers_.extract(slot_of(reinterpret_cast<uint64_t>(data))).mapped();
    used_ -= bytes;
    SAMPAN_CL(clReleaseMemObject, buffer);
  }

  void* allocate_pinned(size_t bytes) override {
    cl_mem buffer = api().clCreateBuffer(context_, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, nullptr);
    if (buffer == nullptr) return nullptr;
    void* data = SAMPAN_CL_MAKE(clEnqueueMapBuffer, mapping_queue_, buffer, CL_TRUE,
                                CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
    const std::lock_guard lock(mutex_);
    pinned_[data] = buffer;
    return data;
  }

  void release_pinned(void* data) override {
    const std::lock_guard lock(mutex_);
    cl_mem buffer = pinned_.extract(data).mapped();
    SAMPAN_CL(clEnqueueUnmapMemObject, mapping_queue_, buffer, data, 0, nullptr, nullptr);
    SAMPAN_CL(clFinish, mapping_queue_);
    SAMPAN_CL(clReleaseMemObject, buffer);
  }

  void copy(Handle stream, void* to, const void* from, size_t bytes,
            accel::Direction way) override {
    Queue& q = queue_of(stream);
    cl_event event = nullptr;
    if (way == accel::Direction::ToDevice) {
      const auto [buffer, offset] = locate(reinterpret_cast<uint64_t>(to));
      SAMPAN_CL(clEnqueueWriteBuffer, q.queue, buffer, CL_FALSE, offset, bytes, from, 0, nullptr,
                &event);
    } else if (const auto [source, start] = locate(reinterpret_cast<uint64_t>(from));
               way == accel::Direction::ToHost) {
      SAMPAN_CL(clEnqueueReadBuffer, q.queue, source, CL_FALSE, start, bytes, to, 0, nullptr,
                &event);
    } else {
      const auto [buffer, offset] = locate(reinterpret_cast<uint64_t>(to));
      SAMPAN_CL(clEnqueueCopyBuffer, q.queue, source, buffer, start, offset, bytes, 0, nullptr,
                &event);
    }
    started(q, event);
  }

  Handle create_stream() override {
    auto made = std::make_unique<Queue>();
    made->queue =
        SAMPAN_CL_MAKE(clCreateCommandQueue, context_, device_, CL_QUEUE_PROFILING_ENABLE);
    return made.release();
  }
  void wait_for_stream(Handle stream) override { SAMPAN_CL(clFinish, queue_of(stream).queue); }
  bool is_idle(Handle stream) override { return queue_of(stream).last.is_passed(); }

  Handle create_event(bool /*timed*/) override { return new Mark; }
  void destroy_event(Handle event) override { delete &mark_of(event); }
  void record(Handle event, Handle stream) override {
    cl_event marker = nullptr;
    SAMPAN_CL(clEnqueueMarkerWithWaitList, queue_of(stream).queue, 0, nullptr, &marker);
    mark_of(event).set(marker);
    SAMPAN_CL(clFlush, queue_of(stream).queue);
  }
  void make_wait(Handle stream, Handle event) override {
    const auto held = mark_of(event).get();
    cl_event awaited = held.get();
    cl_event barrier = nullptr;
    SAMPAN_CL(clEnqueueBarrierWithWaitList, queue_of(stream).queue, 1, &awaited, &barrier);
    started(queue_of(stream), barrier);
  }
  bool has_happened(Handle event) override { return mark_of(event).is_passed(); }
  void wait_for_event(Handle event) override {
    const auto held = mark_of(event).get();
    cl_event awaited = held.get();
    SAMPAN_CL(clWaitForEvents, 1, &awaited);
  }
  double milliseconds_between(Handle start, Handle end) override {
    const auto time_of = [](Handle event) {
      cl_ulong nanoseconds = 0;
      SAMPAN_CL(clGetEventProfilingInfo, mark_of(event).get().get(), CL_PROFILING_COMMAND_END,
                sizeof(nanoseconds), &nanoseconds, nullptr);
      return static_cast<int64_t>(nanoseconds);
    };
    return static_cast<double>(time_of(end) - time_of(start)) * 1e-6;
  }

  std::string target() override {
    return text("{} {}{}", properties_.name, properties_.driver_version, options_);
  }

  Handle build(const std::string& source, std::string& binary) override {
    const char* start = source.c_str();
    const Program program(SAMPAN_CL_MAKE(clCreateProgramWithSource, context_, 1, &start, nullptr));
    cl_kernel kernel = kernel_of(program.get());
    if (kernel == nullptr) {
      size_t size = 0;
      SAMPAN_CL(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr,
                &size);
      std::string log(size, '\0');
      SAMPAN_CL(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG, size,
                log.data(), nullptr);
      SAMPAN_FAIL(RuntimeError, "{} cannot compile a kernel:\n{}", properties_.name, log.c_str());
    }
    if (caches_itself_) return kernel;
    size_t size = 0;
    SAMPAN_CL(clGetProgramInfo, program.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size,
              nullptr);
    binary.resize(size);
    char* bytes = binary.data();
    SAMPAN_CL(clGetProgramInfo, program.get(), CL_PROGRAM_BINARIES, sizeof(bytes), &bytes, nullptr);
    return kernel;
  }

  Handle load(const std::string& binary) override {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const Program program(
        api().clCreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, nullptr));
    return program ? kernel_of(program.get()) : nullptr;
  }

  void launch(Handle stream, Handle kernel, int64_t blocks, Span<int64_t> words,
              Span<uint16_t> pointers) override {
    auto* const own = static_cast<cl_kernel>(kernel);
    SmallVector<int64_t, 128> arguments = words;
    for (cl_uint i = 0; i < pointers.size(); ++i) {
      const auto [buffer, offset] = locate(static_cast<uint64_t>(words[pointers[i]]));
      arguments[pointers[i]] = static_cast<int64_t>(offset);
      SAMPAN_CL(clSetKernelArg, own, i + 1, sizeof(cl_mem), &buffer);
    }
    SAMPAN_CL(clSetKernelArg, own, 0, arguments.size() * sizeof(int64_t), arguments.data());
    const size_t threads = kThreads;
    const size_t total = blocks * threads;
    cl_event event = nullptr;
    SAMPAN_CL(clEnqueueNDRangeKernel, queue_of(stream).queue, own, 1, nullptr, &total, &threads, 0,
              nullptr, &event);
    started(queue_of(stream), event);
  }

 private:
  struct ReleaseProgram {
    void operator()(cl_program program) const { api().clReleaseProgram(program); }
  };
  using Program = std::unique_ptr<_cl_program, ReleaseProgram>;

  // OpenCL has no addresses, so one is made up of a buffer's slot and an offset. None of them is
  // valid on the host.
  static constexpr uint64_t kOffsetBits = 40;
  static constexpr uint64_t kSlots = uint64_t{1} << 22U;
  static uint64_t slot_of(uint64_t address) { return (address >> kOffsetBits) % kSlots; }

  std::pair<cl_mem, size_t> locate(uint64_t address) {
    const std::lock_guard lock(mutex_);
    const auto found = buffers_.find(slot_of(address));
    // An empty array may have any address.
    if (address >> kOffsetBits < kSlots || found == buffers_.end()) return {};
    return {found->second.first, address % (uint64_t{1} << kOffsetBits)};
  }

  cl_kernel kernel_of(cl_program program) {
    const cl_int status =
        api().clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr);
    return status == CL_SUCCESS ? api().clCreateKernel(program, "run", nullptr) : nullptr;
  }

  cl_device_id device_;
  cl_context context_ = nullptr;
  cl_command_queue mapping_queue_ = nullptr;
  std::string options_ = " -cl-std=CL1.2 -w";
  bool caches_itself_;
  std::mutex mutex_;
  std::map<uint64_t, std::pair<cl_mem, size_t>> buffers_;
  std::map<void*, cl_mem> pinned_;
  uint64_t next_slot_ = 0;
  uint64_t used_ = 0;
};

class OpenClPlatform final : public GpuPlatform {
 public:
  OpenClPlatform() : GpuPlatform(DeviceType::OpenCl) {}

 private:
  /// GPUs come first.
  int discover() override {
    cl_uint count = 0;
    api().clGetPlatformIDs(0, nullptr, &count);
    std::vector<cl_platform_id> platforms(count);
    if (count != 0) SAMPAN_CL(clGetPlatformIDs, count, platforms.data(), nullptr);
    for (cl_platform_id platform : platforms) {
      if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
        continue;
      devices_.resize(devices_.size() + count);
      SAMPAN_CL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, &*(devices_.end() - count),
                nullptr);
    }
    std::ranges::stable_partition(devices_, [](cl_device_id device) {
      return (info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    });
    return static_cast<int>(devices_.size());
  }

  std::unique_ptr<accel::Accelerator> open(int index) override {
    return std::make_unique<OpenClDriver>(devices_[index]);
  }

  std::vector<cl_device_id> devices_;
};

[[maybe_unused]] const bool kRegistered = register_platform(new OpenClPlatform);

}  // namespace
}  // namespace sampan::gpu
