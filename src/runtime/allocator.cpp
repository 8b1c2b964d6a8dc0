#include "runtime/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <new>
#include <set>
#include <tuple>

#include "core/check.h"
#include "core/fork_safe_mutex.h"
#include "core/sanitizer.h"

namespace sampan {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallLimit = size_t{16} << 10;
constexpr size_t kLargestRequest = size_t{1} << 56;
constexpr size_t kGrowth = size_t{32} << 20;
constexpr size_t kSlack = size_t{64} << 20;

constexpr size_t align_up(size_t value, size_t unit) { return (value + unit - 1) & ~(unit - 1); }
size_t gap_to_boundary(char* address, size_t unit) {
  return -reinterpret_cast<uintptr_t>(address) & (unit - 1);
}

// Several times faster than aligned_alloc, which bypasses malloc's per-thread cache.
void* small_allocate(size_t bytes) {
  if constexpr (kAddressSanitizer) {
    void* exact = nullptr;
    return posix_memalign(&exact, kAlignment, bytes) == 0 ? exact : nullptr;
  }
  auto* raw = static_cast<char*>(std::malloc(bytes + kAlignment));
  if (raw == nullptr) return nullptr;
  const size_t offset = 1 + gap_to_boundary(raw + 1, kAlignment);
  raw[offset - 1] = static_cast<char>(offset);
  return raw + offset;
}

void small_free(void* block) {
  if constexpr (kAddressSanitizer) return std::free(block);
  auto* aligned = static_cast<char*>(block);
  std::free(aligned - aligned[-1]);
}

// Best fit over free ranges that split and merge, so that memory freed at one size serves any
// other, and a changing batch size leaves no trail of blocks that fit nothing.
class Arena {
 public:
  Arena() {
    const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    cache_limit_ = std::clamp(memory / 8, 4 * kSlack, 64 * kSlack);
  }

  void* allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (by_size_.lower_bound({bytes, 0, nullptr}) == by_size_.end() && !grow(bytes)) return nullptr;
    const auto [size, age, begin] = *by_size_.lower_bound({bytes, 0, nullptr});
    erase(by_address_.find(begin));
    insert(begin + bytes, size - bytes);
    live_ += bytes;
    peak_ = std::max(peak_, live_);
    return begin;
  }

  void free(char* begin, size_t bytes) {
    const std::lock_guard lock(mutex_);
    live_ -= bytes;
    merge(begin, bytes);
    if (cached_ > cache_limit_) shrink_to(cache_limit_);
  }

  void empty() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
    peak_ = live_;
  }

  HostMemoryStats stats() {
    const std::lock_guard lock(mutex_);
    return {live_, cached_};
  }

 private:
  struct Range {
    size_t size;
    uint64_t age;  // Counts down, so that the warmest of equal ranges sorts first.
  };
  using Ranges = std::map<char*, Range>;

  void insert(char* begin, size_t size) {
    if (size == 0) return;
    by_address_.emplace(begin, Range{size, --clock_});
    by_size_.emplace(size, clock_, begin);
    cached_ += size;
  }

  void erase(Ranges::iterator range) {
    cached_ -= range->second.size;
    by_size_.erase({range->second.size, range->second.age, range->first});
    by_address_.erase(range);
  }

  void merge(char* begin, size_t size) {
    const auto after = by_address_.lower_bound(begin);
    if (after != by_address_.begin()) {
      if (const auto before = std::prev(after); before->first + before->second.size == begin) {
        begin = before->first;
        size += before->second.size;
        erase(before);
      }
    }
    if (after != by_address_.end() && after->first == begin + size) {
      size += after->second.size;
      erase(after);
    }
    insert(begin, size);
  }

  bool grow(size_t bytes) {
    // Nothing cached fits, so first drop what would lift the total far above the peak of live data.
    const size_t needed = live_ + bytes;
    const size_t peak = std::max(peak_, needed);
    shrink_to(peak + peak / 4 + kSlack - needed);
    if (map(std::max(bytes, kGrowth))) return true;
    shrink_to(0);
    return map(bytes);
  }

  bool map(size_t bytes) {
    const size_t size = align_up(bytes, kHugePage);
    void* mapped =
        mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return false;
    auto* raw = static_cast<char*>(mapped);
    // The highest boundary, since mappings grow downwards and can then merge with the last one.
    const size_t head = 1 + gap_to_boundary(raw + 1, kHugePage);
    munmap(raw, head);
    if (head < kHugePage) munmap(raw + head + size, kHugePage - head);
    madvise(raw + head, size, MADV_HUGEPAGE);
    merge(raw + head, size);
    return true;
  }

  // Unmaps whole huge pages, from the largest free ranges first.
  void shrink_to(size_t target) {
    while (cached_ > target) {
      const auto [size, age, begin] = *by_size_.rbegin();
      const size_t head = gap_to_boundary(begin, kHugePage);
      if (size < head + kHugePage) return;
      const size_t whole = (size - head) / kHugePage * kHugePage;
      const size_t released = std::min(whole, align_up(cached_ - target, kHugePage));
      const size_t kept = head + whole - released;
      if (munmap(begin + kept, released) != 0) return;
      erase(by_address_.find(begin));
      insert(begin, kept);
      insert(begin + kept + released, size - kept - released);
    }
  }

  ForkSafeMutex mutex_;
  Ranges by_address_;
  std::set<std::tuple<size_t, uint64_t, char*>> by_size_;
  uint64_t clock_ = UINT64_MAX;
  size_t live_ = 0;
  size_t peak_ = 0;
  size_t cached_ = 0;
  size_t cache_limit_;
};

// Never destroyed: tensors may be freed by static destructors.
Arena& arena() {
  static Arena* const kArena = new Arena;
  return *kArena;
}

// Made as the library loads, so that no fork finds another thread halfway through making it.
[[maybe_unused]] const Arena& kMadeEarly = arena();

void* try_allocate(size_t bytes) {
  if (bytes > kLargestRequest) return nullptr;
  if (kAddressSanitizer || bytes < kSmallLimit) return small_allocate(bytes);
  return arena().allocate(align_up(bytes, kPage));
}

struct ScratchStack {
  static constexpr size_t kBytes = kAddressSanitizer ? 0 : kHugePage;

  ScratchStack() = default;
  ScratchStack(const ScratchStack&) = delete;
  ScratchStack& operator=(const ScratchStack&) = delete;
  ~ScratchStack() { host_free(base, kBytes); }

  char* base = nullptr;
  size_t used = 0;
  size_t blocks = 0;
};
thread_local ScratchStack scratch_stack;

}  // namespace

void* host_allocate(size_t bytes) {
  if (void* block = try_allocate(bytes)) return block;
  host_empty_cache();
  if (void* block = try_allocate(bytes)) return block;
  SAMPAN_FAIL(OutOfMemoryError, "cannot allocate {} bytes of host memory", bytes);
}

void host_free(void* block, size_t bytes) noexcept {
  if (block == nullptr) return;
  if (kAddressSanitizer || bytes < kSmallLimit) return small_free(block);
  try {
    arena().free(static_cast<char*>(block), align_up(bytes, kPage));
  } catch (const std::bad_alloc&) {
    return;  // With no memory left even to record the range, losing it beats ending the process.
  }
}

void host_empty_cache() { arena().empty(); }

HostMemoryStats host_memory_stats() { return arena().stats(); }

void* detail::scratch_allocate(int64_t count, size_t element_size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, element_size, &bytes)) bytes = SIZE_MAX;
  ScratchStack& stack = scratch_stack;
  if (bytes >= ScratchStack::kBytes - stack.used) return host_allocate(bytes);
  if (stack.base == nullptr) stack.base = static_cast<char*>(host_allocate(ScratchStack::kBytes));
  char* block = stack.base + stack.used;
  stack.used += align_up(bytes, kAlignment);
  ++stack.blocks;
  return block;
}

void detail::scratch_free(void* block, size_t bytes) noexcept {
  ScratchStack& stack = scratch_stack;
  const size_t offset =
      reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(stack.base);
  if (stack.base == nullptr || offset >= ScratchStack::kBytes) return host_free(block, bytes);
  // A block freed out of order is reclaimed when the stack empties.
  if (offset + align_up(bytes, kAlignment) == stack.used) stack.used = offset;
  if (--stack.blocks == 0) stack.used = 0;
}

}  // namespace sampan
