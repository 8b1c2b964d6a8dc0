#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace sampan {

/// Uninitialised memory on a 64-byte boundary, never null. Freed memory is kept for reuse, up to a
/// bound. Throws OutOfMemoryError if the system refuses even after the cache has been emptied.
void* host_allocate(size_t bytes);

/// `bytes` is the size that was asked for. Any thread may free any block.
void host_free(void* block, size_t bytes) noexcept;

/// Gives the cached memory back to the system.
void host_empty_cache();

/// Blocks under 16 KiB come from malloc and are not counted.
struct HostMemoryStats {
  size_t live_bytes;
  size_t cached_bytes;
};
HostMemoryStats host_memory_stats();

namespace detail {
void* scratch_allocate(int64_t count, size_t element_size);
void scratch_free(void* block, size_t bytes) noexcept;
}  // namespace detail

/// An uninitialised, 64-byte aligned buffer for one scope. Up to about 2 MiB it comes from a stack
/// of the calling thread: no lock, and the same warm memory each time. Other threads may use it.
template <class T>
class Scratch {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit Scratch(int64_t count)
      : data_(static_cast<T*>(detail::scratch_allocate(count, sizeof(T)))), count_(count) {}
  ~Scratch() { detail::scratch_free(data_, count_ * sizeof(T)); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }
  int64_t size() const { return count_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  T* data_;
  int64_t count_;
};

}  // namespace sampan
