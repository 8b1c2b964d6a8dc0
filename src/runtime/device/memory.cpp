#include "runtime/device/memory.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/check.h"
#include "runtime/device/settings.h"

namespace sampan::accel {
namespace {

constexpr size_t kGranule = 512;
constexpr size_t kLargestSmall = size_t{1} << 20U;
constexpr size_t kSegment = size_t{2} << 20U;

size_t round_to(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

PoolId new_pool() {
  static std::atomic<PoolId> last = 0;
  return ++last;
}

DeviceMemory::DeviceMemory(Accelerator& accelerator, std::string device_name)
    : accelerator_(accelerator),
      device_name_(std::move(device_name)),
      caches_(read_number("SAMPAN_DEVICE_MEMORY_CACHE").value_or(1) != 0) {}

void DeviceMemory::add_stream(Handle stream) {
  const std::lock_guard lock(mutex_);
  streams_.push_back(stream);
}

std::byte* DeviceMemory::allocate(size_t bytes, Handle stream, PoolId pool) {
  if (bytes == 0) return nullptr;
  const std::lock_guard lock(mutex_);
  collect_pending(false);
  const size_t size = caches_ ? round_to(bytes, kGranule) : bytes;
  Block wanted{nullptr, size, stream, pool, size <= kLargestSmall};
  Block* block = take_cached(wanted);
  if (block == nullptr) block = take_new(wanted);
  if (caches_ && block->size > size) {
    auto* rest = new Block(*block);
    rest->data += size;
    rest->size -= size;
    rest->before = block;
    if (rest->after != nullptr) rest->after->before = rest;
    block->size = size;
    block->after = rest;
    make_available(rest);
  }
  live_.emplace(block->data, block);
  if (pool != 0) ++references_[pool];
  ++stats_.allocations;
  stats_.allocated += block->size;
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  return block->data;
}

DeviceMemory::Block* DeviceMemory::take_cached(Block& wanted) {
  const auto found = available_.lower_bound(&wanted);
  if (found == available_.end() || (*found)->bin() != wanted.bin()) return nullptr;
  Block* block = available_.extract(found).value();
  block->available = false;
  return block;
}

DeviceMemory::Block* DeviceMemory::take_new(const Block& wanted) {
  size_t size = caches_ ? round_to(wanted.size, kSegment) : wanted.size;
  void* data = accelerator_.allocate(size, Tier::Global);
  if (data == nullptr) {
    ++stats_.retries;
    collect_pending(true);
    release_segments(0);
    size = wanted.size;
    data = accelerator_.allocate(size, Tier::Global);
  }
  if (data == nullptr) {
    ++stats_.failures;
    SAMPAN_FAIL(OutOfMemoryError,
                "{} is out of memory: {} bytes were asked for; of its {}, tensors hold {} and {} "
                "more are reserved",
                device_name_, wanted.size, accelerator_.properties().total_memory, stats_.allocated,
                stats_.reserved - stats_.allocated);
  }
  ++stats_.driver_allocations;
  stats_.reserved += size;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  return new Block{static_cast<std::byte*>(data), size, wanted.stream, wanted.pool, wanted.small};
}

void DeviceMemory::release(void* data) {
  if (data == nullptr) return;
  const std::lock_guard lock(mutex_);
  Block* block = live_.extract(data).mapped();
  stats_.allocated -= block->size;
  for (Handle stream : std::exchange(block->other_streams, {})) {
    block->events.push_back(accelerator_.create_event(false));
    accelerator_.record(block->events.back(), stream);
  }
  pending_.push_back(block);
  collect_pending(false);
  if (!caches_) release_segments(0);
}

void DeviceMemory::make_available(Block* block) {
  const auto absorb_next = [](Block* first) {
    const Block* next = first->after;
    first->size += next->size;
    first->after = next->after;
    if (first->after != nullptr) first->after->before = first;
    delete next;
  };
  if (block->after != nullptr && block->after->available) {
    available_.erase(block->after);
    absorb_next(block);
  }
  if (block->before != nullptr && block->before->available) {
    block = block->before;
    available_.erase(block);
    absorb_next(block);
  }
  block->available = true;
  available_.insert(block);
}

void DeviceMemory::collect_pending(bool wait) {
  for (size_t i = pending_.size(); i-- > 0;) {
    Block* block = pending_[i];
    for (; !block->events.empty(); block->events.pop_back()) {
      if (wait) accelerator_.wait_for_event(block->events.back());
      if (!accelerator_.has_happened(block->events.back())) break;
      accelerator_.destroy_event(block->events.back());
    }
    if (!block->events.empty()) continue;
    pending_[i] = pending_.back();
    pending_.pop_back();
    const PoolId pool = block->pool;
    make_available(block);
    if (pool != 0) drop_reference(pool);
  }
}

void DeviceMemory::release_segments(PoolId pool) {
  bool waited = false;
  for (auto at = available_.begin(); at != available_.end();) {
    const Block* block = *at;
    if (block->pool != pool || block->before != nullptr || block->after != nullptr) {
      ++at;
      continue;
    }
    if (!std::exchange(waited, true)) {
      for (Handle stream : streams_) accelerator_.wait_for_stream(stream);
    }
    accelerator_.release(block->data, Tier::Global);
    stats_.reserved -= block->size;
    at = available_.erase(at);
    delete block;
  }
}

void DeviceMemory::record_stream(void* data, Handle stream) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(data);
  if (found == live_.end() || found->second->stream == stream) return;
  std::vector<Handle>& streams = found->second->other_streams;
  if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
}

PoolId DeviceMemory::pool_of(void* data) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(data);
  return found == live_.end() ? 0 : found->second->pool;
}

void DeviceMemory::hold_pool(PoolId pool) {
  const std::lock_guard lock(mutex_);
  ++references_[pool];
}

void DeviceMemory::drop_pool(PoolId pool) {
  const std::lock_guard lock(mutex_);
  drop_reference(pool);
}

void DeviceMemory::drop_reference(PoolId pool) {
  if (--references_[pool] != 0) return;
  references_.erase(pool);
  release_segments(pool);
}

void DeviceMemory::empty_cache() {
  const std::lock_guard lock(mutex_);
  collect_pending(true);
  release_segments(0);
}

MemoryStats DeviceMemory::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void DeviceMemory::reset_peaks() {
  const std::lock_guard lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

}  // namespace sampan::accel
