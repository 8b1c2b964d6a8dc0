#include "backends/gpu/driver.h"

#include <algorithm>
#include <bit>

#include "backends/gpu/disk_cache.h"
#include "core/check.h"

namespace sampan::gpu {
namespace {

/// As report() in prelude.cl writes it.
struct FaultRecord {
  int64_t claimed = 0;
  int64_t value = 0;
  int64_t details[2] = {};
  /// Written last, and from 1.
  int64_t code = 0;
};

}  // namespace

Handle Driver::kernel_for(const std::string& source) {
  const std::string key = target() + "\n" + source;
  if (const std::optional<std::string> binary = read_cached(key)) {
    if (Handle kernel = load(*binary)) return kernel;
  }
  std::string binary;
  Handle kernel = build(source, binary);
  if (!binary.empty()) write_cached(key, binary);
  return kernel;
}

void Driver::clear_fault() {
  const FaultRecord none;
  copy(fault_stream_, fault_record_, &none, sizeof(none), accel::Direction::ToDevice);
  wait_for_stream(fault_stream_);
}

void* Driver::fault_record() {
  const std::lock_guard lock(fault_mutex_);
  if (fault_record_ == nullptr) {
    fault_stream_ = create_stream();
    fault_record_ = allocate(sizeof(FaultRecord), accel::Tier::Global);
    SAMPAN_CHECK(fault_record_ != nullptr, OutOfMemoryError, "{} is out of memory",
                 properties_.name);
    clear_fault();
  }
  return fault_record_;
}

int64_t Driver::fault_code(const Fault& fault) {
  const std::lock_guard lock(fault_mutex_);
  const int64_t index = std::find(faults_.begin(), faults_.end(), fault) - faults_.begin();
  if (index == std::ssize(faults_)) faults_.push_back(fault);
  return index + 1;
}

void Driver::report_faults() {
  if (fault_record_ == nullptr) return;
  const std::lock_guard lock(fault_mutex_);
  FaultRecord record;
  copy(fault_stream_, &record, fault_record_, sizeof(record), accel::Direction::ToHost);
  wait_for_stream(fault_stream_);
  if (record.code == 0) return;
  clear_fault();
  const Fault& fault = faults_.at(record.code - 1);
  const std::string value =
      fault.is_real ? text("{}", std::bit_cast<double>(record.value)) : text("{}", record.value);
  detail::raise(fault.kind,
                detail::format_text(fault.message, fmt::make_format_args(value, record.details[0],
                                                                         record.details[1])) +
                    " (met by an earlier kernel on the device)");
}

}  // namespace sampan::gpu
