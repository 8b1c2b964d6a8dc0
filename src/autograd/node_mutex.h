#pragma once

#include <atomic>
#include <cstdint>

namespace sampan::autograd {

/// A mutex that a forked child finds free, though a thread that it did not inherit was holding it.
/// Nodes are too many for a fork handler to lock them all.
class NodeMutex {
 public:
  void lock() {
    while (holder_.exchange(generation, std::memory_order_acquire) == generation) {
      holder_.wait(generation, std::memory_order_relaxed);
    }
  }

  void unlock() {
    holder_.store(0);
    holder_.notify_one();
  }

 private:
  static const int kForkHandler;
  /// One more in a child than in its parent.
  static inline int32_t generation = 1;

  /// The generation of the process that locked it, or 0.
  std::atomic<int32_t> holder_ = 0;
};

}  // namespace sampan::autograd
