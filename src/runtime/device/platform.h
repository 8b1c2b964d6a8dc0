// A type of accelerator: its devices, which are opened on first use, and its kernels.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/backend.h"
#include "runtime/device/runtime.h"
#include "sampan/op.h"

namespace sampan::accel {

class Platform : public Backend {
 public:
  explicit Platform(DeviceType type) : type_(type) {}

  DeviceType type() const { return type_; }
  /// 0 if there is no driver.
  int count();
  /// A negative index means the calling thread's current device. Throws if there is none.
  Runtime& runtime(int64_t index);
  void set_current(int64_t index);
  std::vector<Runtime*> open_runtimes() const;
  /// Seeds the generator of every device, opened or not.
  void manual_seed(uint64_t seed);

  /// Whether the device's own kernel takes the call.
  virtual bool accepts(const Call& call) = 0;
  /// Queues the kernel for a call that it accepts.
  virtual void run(const Call& call, Outputs outputs, Workspace& workspace) = 0;

  int8_t resolve(int8_t index) override { return runtime(index).device.index; }
  void* allocate(size_t bytes, int8_t index) override;
  void release(void* data, size_t bytes, int8_t index) override;
  void read(void* to, const void* data, size_t bytes, int8_t index) override;

 protected:
  /// Loads the driver and counts its devices, or throws to say why there are none. Called once.
  virtual int discover() = 0;
  virtual std::unique_ptr<Accelerator> open(int index) = 0;

 private:
  static constexpr int kMostDevices = 128;

  DeviceType type_;
  std::recursive_mutex mutex_;
  std::optional<int> count_;
  std::string absence_;
  std::optional<uint64_t> seed_;
  std::array<std::atomic<Runtime*>, kMostDevices> runtimes_{};
};

/// Null for the CPU, and for a type that no backend serves.
Platform* find_platform(DeviceType type);
/// Throws unless the device is an accelerator that exists.
Runtime& runtime_of(Device device);

}  // namespace sampan::accel
