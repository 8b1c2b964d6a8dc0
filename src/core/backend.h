#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/function_ref.h"
#include "sampan/device.h"

namespace sampan {

class Generator;

/// What tensors need of a type of device besides its kernels, which it registers on each Op.
/// Streams, events, copies and capture are in runtime/device/.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The index of the device that is meant, where -1 is the current one. Throws if there is none.
  virtual int8_t resolve(int8_t /*index*/) { return -1; }
  virtual void* allocate(size_t bytes, int8_t index) = 0;
  virtual void release(void* data, size_t bytes, int8_t index) = 0;
  /// Copies to the host, once the work that has been queued is done.
  virtual void read(void* to, const void* data, size_t bytes, int8_t /*index*/) {
    std::memcpy(to, data, bytes);
  }
};

/// The backend is never destroyed, because tensors in static variables may outlive anything.
bool register_backend(DeviceType type, Backend* backend) noexcept;
/// Gives a plug-in's name the next free type, and registers what `make` returns for it.
DeviceType add_device_type(std::string_view name, FunctionRef<Backend*(DeviceType)> make);

/// Null if none serves the type.
Backend* find_backend(DeviceType type);
/// Throws if there is no such device.
Backend& backend_of(Device device);

inline bool is_accelerator(Device device) { return device.type > DeviceType::Meta; }

/// The device as its tensors name it: an accelerator has an index, and no other device has.
inline Device resolved(Device device) {
  device.index = is_accelerator(device) ? backend_of(device).resolve(device.index) : int8_t{-1};
  return device;
}

/// Whether the generator stands for the default one of whichever device draws from it.
bool is_default(const Generator& generator);

}  // namespace sampan
