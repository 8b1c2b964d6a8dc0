#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sampan {

/// Meta tensors have a shape and a dtype but no data. A type can be named whether or not a backend
/// serves it, as programs do before they ask. Plug-ins take the values from FirstPlugin on.
enum class DeviceType : uint8_t { Cpu, Meta, Cuda, Mps, OpenCl, FirstPlugin };
inline constexpr size_t kDeviceTypeCount = 9;

struct Device {
  DeviceType type = DeviceType::Cpu;
  int8_t index = -1;  ///< -1 where none was given

  /// Reads "cpu", "meta" or "cuda:1".
  static Device parse(std::string_view text);
  std::string str() const;

  friend bool operator==(Device, Device) = default;
};

inline constexpr Device kCpu{DeviceType::Cpu};
inline constexpr Device kMeta{DeviceType::Meta};

std::string_view name(DeviceType type);

}  // namespace sampan
