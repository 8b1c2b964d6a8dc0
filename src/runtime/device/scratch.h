// The memory that a stream's kernels work in: L3 if it fits, else the stream's share of global
// memory, else the ordinary allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/device/planner.h"
#include "runtime/device/settings.h"
#include "sampan/small_vector.h"

namespace sampan::accel {

class Stream;

struct TierStats {
  uint64_t size = 0;
  uint64_t peak = 0;
  /// The requests that it has served, and their bytes.
  uint64_t requests = 0;
  uint64_t bytes = 0;
};

struct ScratchStats {
  TierStats fast;
  TierStats global;
  /// What fitted in neither.
  TierStats overflow;
};

/// Guarded by the runtime's mutex.
class ScratchTiers {
 public:
  /// An operation's name, and which of its requests is meant.
  using BufferName = std::pair<std::string, int64_t>;

  ScratchTiers(Accelerator& accelerator, ScratchSizes sizes);
  ScratchTiers(const ScratchTiers&) = delete;
  ScratchTiers& operator=(const ScratchTiers&) = delete;
  ~ScratchTiers();

  const ScratchStats& stats() const { return stats_; }

  /// Drops any plan, and notes what each buffer asks for from now on.
  void start_recording();
  /// Stops recording. If `adopt`, divides L3 by what was noted, and returns each buffer's grant.
  std::map<BufferName, uint64_t> finish_recording(bool adopt);

 private:
  friend class Workspace;

  struct Grant {
    uint64_t offset;
    uint64_t size;
    bool in_use = false;
  };
  /// The bytes in use. In L3, the grants lie above the stack.
  struct Use {
    uint64_t fast = 0;
    uint64_t granted = 0;
    uint64_t global = 0;
    uint64_t overflow = 0;
  };

  Accelerator& accelerator_;
  std::byte* fast_ = nullptr;
  std::byte* global_ = nullptr;
  uint64_t fast_stack_size_;
  Use use_;
  ScratchStats stats_;
  std::optional<std::map<BufferName, std::vector<uint64_t>>> recorded_;
  std::map<BufferName, Grant> grants_;
};

/// One operation's turn on a device, and its scratch. Workspaces nest.
class Workspace {
 public:
  Workspace(Stream& stream, std::string_view operation);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// The calling thread's innermost.
  static Workspace& current();

  Stream& stream() const { return stream_; }
  std::string_view operation() const { return operation_; }
  /// Aligned to 64 bytes, and valid for the work that is queued until the workspace ends.
  std::byte* take(size_t bytes);

 private:
  std::byte* take_fast(uint64_t size, int64_t ordinal);

  Stream& stream_;
  std::string_view operation_;
  std::lock_guard<std::recursive_mutex> lock_;
  Workspace* outer_;
  ScratchTiers::Use use_before_;
  int64_t requests_ = 0;
  SmallVector<std::byte*, 4> allocated_;
  SmallVector<ScratchTiers::Grant*, 4> granted_;
};

}  // namespace sampan::accel
