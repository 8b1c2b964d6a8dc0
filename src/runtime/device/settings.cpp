#include "runtime/device/settings.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/check.h"
#include "core/warning.h"

namespace sampan::accel {
namespace {

constexpr uint64_t kDefaultBytes = 1024;

/// The vendor-neutral name, which wins, and the one that XPU deployments already set.
using Names = std::array<std::string_view, 2>;
constexpr Names kFast = {"SAMPAN_FAST_SCRATCH", "XPU_PADDLE_L3_SIZE"};
constexpr Names kGlobal = {"SAMPAN_GLOBAL_SCRATCH", "XPUAPI_DEFAULT_SIZE"};

struct Setting {
  /// Where the value comes from, for messages.
  std::string origin;
  uint64_t value;
};

/// Every variable is checked, whether or not it is the one that counts.
Setting first_set(const std::vector<std::string>& variables, Setting otherwise) {
  for (auto at = variables.rbegin(); at != variables.rend(); ++at) {
    if (const auto value = read_number(*at)) otherwise = {text("{}={}", *at, *value), *value};
  }
  return otherwise;
}

uint64_t stream_count(const Properties& device) {
  const std::optional<uint64_t> parallel = read_number("XPU_CDNN_CLUSTER_PARALLEL");
  SAMPAN_CHECK(parallel.value_or(0) <= 1, ValueError, "XPU_CDNN_CLUSTER_PARALLEL={} must be 0 or 1",
               parallel.value_or(0));
  Setting count = {"XPU_CDNN_CLUSTER_PARALLEL=1", parallel == 1 ? 4U : 1U};
  count = first_set({"XPU_CDNN_CLUSTER_PARALLEL_STREAM_NUMBER"}, count);
  if (parallel == 0) count.value = 1;
  count = first_set({"SAMPAN_STREAMS"}, count);
  SAMPAN_CHECK(count.value >= 1 && count.value <= static_cast<uint64_t>(device.stream_limit),
               ValueError, "{} asks for {} streams, but {} has from 1 to {}", count.origin,
               count.value, device.name, device.stream_limit);
  return count.value;
}

void warn_of_unused(const Names& names, uint64_t count) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    for (const std::string_view name : names) {
      if (!assignment.starts_with(name)) continue;
      uint64_t index = 0;
      const auto [end, error] = std::from_chars(*entry + name.size(), assignment.end(), index);
      if (error == std::errc::invalid_argument || *end != '=') continue;
      if (error == std::errc() && index < count) continue;
      warn(text("{} has no effect: the last stream is number {}", assignment, count - 1));
    }
  }
}

std::vector<uint64_t> read_tier(const Names& names, uint64_t count, uint64_t capacity,
                                std::string_view tier, const Properties& device) {
  std::vector<uint64_t> sizes;
  uint64_t total = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const Setting size = first_set({text("{}{}", names[0], i), std::string(names[0]),
                                    text("{}{}", names[1], i), std::string(names[1])},
                                   {"the default", capacity == 0 ? 0 : kDefaultBytes});
    SAMPAN_CHECK(size.value <= capacity - total, ValueError,
                 "{} brings the {} scratch of streams 0 to {} to {} bytes, but {} has {}",
                 size.origin, tier, i, total + size.value, device.name, capacity);
    total += size.value;
    sizes.push_back(size.value);
  }
  return sizes;
}

}  // namespace

std::optional<uint64_t> read_number(const std::string& variable) {
  const char* const found = std::getenv(variable.c_str());
  if (found == nullptr) return std::nullopt;
  const std::string_view digits = found;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  SAMPAN_CHECK(error == std::errc() && end == digits.end() && value <= INT64_MAX, ValueError,
               "{}='{}' must be a number of decimal digits only, below 2^63", variable, digits);
  return value;
}

std::vector<ScratchSizes> read_stream_settings(const Properties& device) {
  const uint64_t count = stream_count(device);
  const auto fast = read_tier(kFast, count, device.fast_memory, "L3", device);
  const auto global = read_tier(kGlobal, count, device.total_memory, "global", device);
  std::vector<ScratchSizes> sizes(count);
  for (size_t i = 0; i < count; ++i) sizes[i] = {fast[i], global[i]};
  return sizes;
}

void warn_of_unused_settings(int64_t stream_count) {
  warn_of_unused(kFast, stream_count);
  warn_of_unused(kGlobal, stream_count);
}

}  // namespace sampan::accel
