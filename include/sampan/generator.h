#pragma once

#include <atomic>
#include <cstdint>

#include "sampan/ref.h"

namespace sampan {

/// A handle to a source of Philox keys. Each random operation takes the seed and the next stream
/// number, and counts its elements within that stream, so its numbers depend on nothing else.
class Generator {
 public:
  struct Key {
    uint64_t seed;
    uint64_t stream;
  };

  /// The generator that operations use when they are given none.
  Generator() = default;
  /// A generator of its own.
  explicit Generator(uint64_t seed);

  void manual_seed(uint64_t seed) const { set_state({seed, 0}); }
  Key state() const;
  void set_state(Key key) const;
  /// Returns the state and moves on to the next stream.
  Key next_key() const;

 private:
  struct State : RefCounted {
    std::atomic<uint64_t> seed;
    std::atomic<uint64_t> stream;
  };
  State& resolve() const;

  Ref<State> state_;
};

/// Seeds the default generator.
inline void manual_seed(uint64_t seed) { Generator().manual_seed(seed); }

}  // namespace sampan
