#include "backends/plugin/device.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"

namespace sampan::plugin {

using accel::Handle;
using P = SampanPlugin;

static_assert(SAMPAN_COMPLEX128 == static_cast<int>(DType::Complex128));
static_assert(SAMPAN_FAST_TIER == static_cast<int>(accel::Tier::Fast));
static_assert(SAMPAN_WITHIN_DEVICE == static_cast<int>(accel::Direction::Within));

void Table::check(SampanStatus status, bool waited) const {
  if (status == SAMPAN_OK) return;
  ErrorKind kind = ErrorKind::RuntimeError;
  if (status == SAMPAN_OUT_OF_MEMORY) kind = ErrorKind::OutOfMemoryError;
  if (status == SAMPAN_UNSUPPORTED) kind = ErrorKind::NotImplementedError;
  if (status == SAMPAN_BAD_ARGUMENT && waited) kind = ErrorKind::IndexError;
  const char* const reason = last_error();
  detail::raise(kind, text("the {} plug-in failed with status {}: {}", device_type, status,
                           reason != nullptr ? reason : ""));
}

PluginDevice::PluginDevice(const Table& table, int32_t index) : table_(table), index_(index) {
  const SampanProperties p = describe();
  SAMPAN_CHECK(p.alignment != 0 && p.alignment % 64 == 0, RuntimeError,
               "the {} plug-in aligns memory to {} bytes, which is not a multiple of 64",
               table.device_type, p.alignment);
  properties_.name.assign(p.name, strnlen(p.name, sizeof(p.name)));
  properties_.driver_version.assign(p.driver_version,
                                    strnlen(p.driver_version, sizeof(p.driver_version)));
  properties_.total_memory = p.total_memory;
  properties_.fast_memory = p.fast_memory;
  properties_.lanes = p.lanes;
  properties_.stream_limit = p.stream_limit;
  properties_.dtypes = p.dtypes;
  if (table.begin_capture != nullptr) {
    properties_.graph_limit = p.graph_limit > 0 ? p.graph_limit : INT32_MAX;
  }
}

const Table& PluginDevice::use() const {
  SAMPAN_CHECK(!table_.finalized, RuntimeError, "the {} plug-in has been finalized",
               table_.device_type);
  int32_t current = -1;
  if (table_.get_device(&current) != SAMPAN_OK || current != index_) {
    table_.check(table_.set_device(index_));
  }
  return table_;
}

void PluginDevice::close() {
  call(&P::synchronize_device);
  for (SampanStream stream : streams_) call(&P::destroy_stream, stream);
}

SampanProperties PluginDevice::describe() const {
  SampanProperties properties{};
  properties.struct_size = sizeof(properties);
  call(&P::get_properties, &properties);
  return properties;
}

bool PluginDevice::succeeded(SampanStatus status, SampanStatus harmless) const {
  if (status != harmless) table_.check(status);
  return status != harmless;
}

void* PluginDevice::allocate(size_t bytes, accel::Tier tier) {
  void* data = nullptr;
  return succeeded(attempt(&P::allocate, tier, bytes, &data), SAMPAN_OUT_OF_MEMORY) ? data
                                                                                    : nullptr;
}

void PluginDevice::release(void* data, accel::Tier tier) { call(&P::release, tier, data); }

void* PluginDevice::allocate_pinned(size_t bytes) {
  void* data = nullptr;
  return succeeded(attempt(&P::allocate_pinned, bytes, &data), SAMPAN_OUT_OF_MEMORY) ? data
                                                                                     : nullptr;
}

void PluginDevice::release_pinned(void* data) { call(&P::release_pinned, data); }

void PluginDevice::copy(Handle stream, void* to, const void* from, size_t bytes,
                        accel::Direction way) {
  call(&P::copy, stream, to, from, bytes, way);
}

bool PluginDevice::copy_from_peer(Handle stream, void* to, Accelerator& peer, const void* from,
                                  size_t bytes) {
  const int32_t other = static_cast<PluginDevice&>(peer).index_;
  return table_.copy_from_peer != nullptr &&
         succeeded(attempt(&P::copy_from_peer, stream, to, other, from, bytes), SAMPAN_UNSUPPORTED);
}

Handle PluginDevice::create_stream() {
  SampanStream stream = nullptr;
  call(&P::create_stream, &stream);
  const std::lock_guard lock(mutex_);
  return streams_.emplace_back(stream);
}

void PluginDevice::wait_for_stream(Handle stream) {
  table_.check(attempt(&P::synchronize_stream, stream), true);
}

bool PluginDevice::is_idle(Handle stream) {
  return succeeded(attempt(&P::query_stream, stream), SAMPAN_NOT_READY);
}

Handle PluginDevice::create_event(bool timed) {
  SampanEvent event = nullptr;
  call(&P::create_event, timed, &event);
  return event;
}

void PluginDevice::destroy_event(Handle event) { call(&P::destroy_event, event); }
void PluginDevice::record(Handle event, Handle stream) { call(&P::record_event, event, stream); }
void PluginDevice::make_wait(Handle stream, Handle event) { call(&P::wait_event, stream, event); }

bool PluginDevice::has_happened(Handle event) {
  return succeeded(attempt(&P::query_event, event), SAMPAN_NOT_READY);
}

void PluginDevice::wait_for_event(Handle event) {
  table_.check(attempt(&P::synchronize_event, event), true);
}

double PluginDevice::milliseconds_between(Handle start, Handle end) {
  SAMPAN_CHECK(table_.elapsed_time != nullptr, NotImplementedError,
               "the {} plug-in cannot time events", table_.device_type);
  double milliseconds = 0;
  call(&P::elapsed_time, start, end, &milliseconds);
  return milliseconds;
}

void PluginDevice::begin_capture(Handle stream) { call(&P::begin_capture, stream); }

Handle PluginDevice::end_capture(Handle stream) {
  SampanGraph graph = nullptr;
  call(&P::end_capture, stream, &graph);
  return graph;
}

void PluginDevice::launch_graph(Handle graph, Handle stream) {
  call(&P::launch_graph, graph, stream);
}

void PluginDevice::destroy_graph(Handle graph) { call(&P::destroy_graph, graph); }

}  // namespace sampan::plugin
