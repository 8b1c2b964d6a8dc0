#include "runtime/device/platform.h"

#include <algorithm>

#include "core/check.h"
#include "runtime/device/generator.h"

namespace sampan::accel {
namespace {

constinit thread_local std::array<int8_t, kDeviceTypeCount> current_devices{};

}  // namespace

int Platform::count() {
  const std::lock_guard lock(mutex_);
  if (count_) return *count_;
  try {
    count_ = std::min(discover(), kMostDevices);
    absence_ = "the driver finds no device";
  } catch (const Error& error) {
    count_ = 0;
    absence_ = error.what();
  }
  return *count_;
}

Runtime& Platform::runtime(int64_t index) {
  SAMPAN_CHECK(!is_forked(), RuntimeError,
               "device '{}' cannot be used in the fork of a process that has used an accelerator; "
               "start the process with the 'spawn' method",
               name(type_));
  if (index < 0) index = int{current_devices[static_cast<size_t>(type_)]};
  if (Runtime* opened = index < kMostDevices ? runtimes_[index].load() : nullptr) return *opened;

  std::unique_lock lock(mutex_);
  SAMPAN_CHECK(count() > 0, RuntimeError, "device '{}' is not available: {}", name(type_),
               absence_);
  SAMPAN_CHECK(index < count(), RuntimeError,
               "device '{}:{}' is out of range: the last is number {}", name(type_), index,
               count() - 1);
  if (runtimes_[index] == nullptr) {
    runtimes_[index] =
        new Runtime({type_, static_cast<int8_t>(index)}, open(static_cast<int>(index)),
                    seed_.value_or(Generator().state().seed));
    lock.unlock();  // a handler of warnings may wait for other threads
    warn_of_unused_settings(runtimes_[index].load()->stream_count());
  }
  return *runtimes_[index];
}

void Platform::set_current(int64_t index) {
  current_devices[static_cast<size_t>(type_)] = runtime(index).device.index;
}

std::vector<Runtime*> Platform::open_runtimes() const {
  std::vector<Runtime*> all;
  for (const auto& slot : runtimes_) {
    if (Runtime* opened = slot.load()) all.push_back(opened);
  }
  return all;
}

void Platform::manual_seed(uint64_t seed) {
  const std::lock_guard lock(mutex_);
  seed_ = seed;
  for (const Runtime* opened : open_runtimes()) opened->generator.manual_seed(seed);
}

void* Platform::allocate(size_t bytes, int8_t index) {
  return runtime(index).current_stream().allocate(bytes);
}

void Platform::release(void* data, size_t /*bytes*/, int8_t index) {
  runtimes_[static_cast<uint8_t>(index)].load()->release(data);
}

void Platform::read(void* to, const void* data, size_t bytes, int8_t index) {
  runtime(index).current_stream().download(to, data, bytes);
}

Platform* find_platform(DeviceType type) { return dynamic_cast<Platform*>(find_backend(type)); }

Runtime& runtime_of(Device device) {
  SAMPAN_CHECK(is_accelerator(device), ValueError, "expected an accelerator, but got '{}'", device);
  return static_cast<Platform&>(backend_of(device)).runtime(device.index);
}

Generator generator_on(Device device, const Generator& given) {
  return is_accelerator(device) && is_default(given) ? runtime_of(device).generator : given;
}

}  // namespace sampan::accel
