#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "sampan/device.h"
#include "sampan/ref.h"

namespace sampan {

/// Counts writes. Two writers at once already race on the data, so it takes no lock.
class Counter {
 public:
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void bump() { set(get() + 1); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

class Debtor;

/// The bytes that a tensor and its views share.
class Storage : public RefCounted {
 public:
  /// Uninitialised memory, with no promise of alignment beyond 16 bytes.
  static Ref<Storage> allocate(size_t bytes, Device device);
  /// Someone else's host memory; `release` runs when the last tensor over it is gone.
  static Ref<Storage> borrow(void* data, size_t bytes, std::function<void()> release);

  /// The bytes, once any work that they wait for is done (core/recorder.h).
  std::byte* data() {
    if (is_owed()) settle();
    return data_;
  }
  /// The same for writing, which also waits for the work that is to read them.
  std::byte* mutable_data() {
    if (is_owed() || readers.load(std::memory_order_relaxed) != 0) settle_for_write();
    writes.bump();
    return data_;
  }
  std::byte* unsettled_data() const { return data_; }
  size_t nbytes() const { return nbytes_; }

  /// Whether code outside the library holds a pointer, and so can write without being counted.
  bool is_exposed() const { return exposed_.load(std::memory_order_relaxed); }
  void expose() {
    settle_for_write();
    exposed_.store(true, std::memory_order_relaxed);
  }

  bool is_owed() const { return debtor.load(std::memory_order_acquire) != nullptr; }
  /// Who is still to compute the bytes, and its name for them.
  std::atomic<Debtor*> debtor = nullptr;
  uint32_t slot = 0;
  /// How many pieces of deferred work read the bytes.
  std::atomic<uint32_t> readers = 0;
  /// How many of the owners are tensors that the tape saved while the bytes were owed.
  std::atomic<uint32_t> taped = 0;

  /// Every write through any alias.
  Counter writes;
  /// The writes that autograd checks; see Tensor::version().
  Counter version;
  /// Packed forms of the data; belongs to runtime/derived_cache.h.
  Ref<RefCounted> derived;

 protected:
  Storage(void* data, size_t bytes) : data_(static_cast<std::byte*>(data)), nbytes_(bytes) {}
  void set_data(std::byte* data) { data_ = data; }

 private:
  void settle();
  void settle_for_write();

  std::byte* data_;
  size_t nbytes_;
  std::atomic<bool> exposed_ = false;
};

}  // namespace sampan
