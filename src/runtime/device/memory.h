// The caching allocator of one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "runtime/device/accelerator.h"

namespace sampan::accel {

/// Names the memory of the graphs that share it. 0 is everything else's.
using PoolId = uint64_t;
PoolId new_pool();

struct MemoryStats {
  uint64_t allocated = 0;
  uint64_t peak_allocated = 0;
  uint64_t reserved = 0;
  uint64_t peak_reserved = 0;
  uint64_t allocations = 0;
  uint64_t driver_allocations = 0;
  uint64_t retries = 0;
  uint64_t failures = 0;
};

/// A freed block goes back to the stream that it was allocated for, whose later work is ordered
/// after its earlier work, so nothing has to wait.
class DeviceMemory {
 public:
  DeviceMemory(Accelerator& accelerator, std::string device_name);

  /// Memory goes back to the driver only once all of these are idle.
  void add_stream(Handle stream);

  /// Null for no bytes.
  std::byte* allocate(size_t bytes, Handle stream, PoolId pool);
  void release(void* data);
  /// The block is not reused until `stream` has done the work that it has when the block is freed.
  void record_stream(void* data, Handle stream);
  PoolId pool_of(void* data);

  /// A pool's memory goes back to the driver once it has no holder and no live block.
  void hold_pool(PoolId pool);
  void drop_pool(PoolId pool);

  void empty_cache();
  MemoryStats stats();
  void reset_peaks();

 private:
  struct Block {
    std::byte* data;
    size_t size;
    Handle stream;
    PoolId pool;
    /// Small and large blocks keep apart, so that a small one never pins a large segment.
    bool small;
    bool available = false;
    Block* before = nullptr;
    Block* after = nullptr;
    std::vector<Handle> other_streams = {};
    std::vector<Handle> events = {};

    auto bin() const { return std::tuple(pool, stream, small); }
  };
  struct BySize {
    bool operator()(const Block* a, const Block* b) const {
      return std::tuple(a->bin(), a->size, a->data) < std::tuple(b->bin(), b->size, b->data);
    }
  };

  Block* take_cached(Block& wanted);
  Block* take_new(const Block& wanted);
  void make_available(Block* block);
  void collect_pending(bool wait);
  void release_segments(PoolId pool);
  void drop_reference(PoolId pool);

  Accelerator& accelerator_;
  std::string device_name_;
  /// Off, each block is the driver's own and of the exact size, which memory checkers need.
  bool caches_;
  std::mutex mutex_;
  std::vector<Handle> streams_;
  std::set<Block*, BySize> available_;
  std::unordered_map<void*, Block*> live_;
  /// Freed, but waiting for other streams.
  std::vector<Block*> pending_;
  /// Holders and live blocks, by pool.
  std::map<PoolId, int64_t> references_;
  MemoryStats stats_;
};

}  // namespace sampan::accel
