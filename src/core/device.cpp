#include "sampan/device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <optional>

#include "core/backend.h"
#include "core/check.h"

namespace sampan {
namespace {

constinit std::array<std::string_view, kDeviceTypeCount> names = {"cpu", "meta", "cuda", "mps",
                                                                  "opencl"};
/// The entries below it never change.
constinit std::atomic<size_t> type_count = static_cast<size_t>(DeviceType::FirstPlugin);

constinit std::array<Backend*, kDeviceTypeCount> backends{};

std::optional<DeviceType> find_type(std::string_view name) {
  const auto* const end = names.cbegin() + type_count;
  const auto* found = std::find(names.cbegin(), end, name == "hip" ? "cuda" : name);
  if (found == end) return std::nullopt;
  return static_cast<DeviceType>(found - names.cbegin());
}

}  // namespace

std::string_view name(DeviceType type) { return names[static_cast<size_t>(type)]; }

Device Device::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::optional<DeviceType> type = find_type(text.substr(0, colon));
  SAMPAN_CHECK(type, RuntimeError,
               "device: expected cpu, meta, cuda, hip, opencl, mps or the name of a plug-in, but "
               "got '{}'",
               text);
  Device device{*type};
  if (colon != std::string_view::npos) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, device.index);
    SAMPAN_CHECK(error == std::errc() && end == last && device.index >= 0, RuntimeError,
                 "device: expected an index from 0 to 127 after the colon in '{}'", text);
  }
  return device;
}

std::string Device::str() const {
  return index < 0 ? std::string(name(type)) : text("{}:{}", name(type), int{index});
}

bool register_backend(DeviceType type, Backend* backend) noexcept {
  backends[static_cast<size_t>(type)] = backend;
  return true;
}

DeviceType add_device_type(std::string_view name, FunctionRef<Backend*(DeviceType)> make) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const size_t slot = type_count;
  SAMPAN_CHECK(!find_type(name), RuntimeError, "the device name '{}' is already taken", name);
  SAMPAN_CHECK(slot < kDeviceTypeCount, RuntimeError, "at most {} plug-ins can be loaded",
               kDeviceTypeCount - static_cast<size_t>(DeviceType::FirstPlugin));
  backends[slot] = make(static_cast<DeviceType>(slot));
  names[slot] = *new std::string(name);
  ++type_count;
  return static_cast<DeviceType>(slot);
}

Backend* find_backend(DeviceType type) { return backends[static_cast<size_t>(type)]; }

Backend& backend_of(Device device) {
  Backend* backend = find_backend(device.type);
  SAMPAN_CHECK(backend != nullptr, RuntimeError,
               "device '{}' is not available: Sampan has no backend for it", device);
  return *backend;
}

}  // namespace sampan
