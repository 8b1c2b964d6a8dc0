// Times what runs on every thread, between start() and stop().
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/tensor.h"

namespace sampan::profiler {

struct Event {
  std::string name;
  /// Threads are numbered in the order of their first events.
  int64_t thread = 0;
  /// Nanoseconds on the steady clock.
  int64_t start = 0;
  int64_t end = 0;
  /// Of the inputs, if they were asked for. An absent one has no dimensions.
  std::vector<std::vector<int64_t>> shapes;
};

/// Throws if it has been started already.
void start(bool record_shapes);
/// The events that both began and ended since start().
std::vector<Event> stop();

extern std::atomic<bool> running;

/// An event that lasts as long as this does. While nothing is profiled, it only tests a flag.
class Scope {
 public:
  Scope(std::string_view prefix, std::string_view name, Span<Tensor> inputs = {}) {
    if (running.load(std::memory_order_relaxed)) [[unlikely]] {
      event_ = begin(prefix, name, inputs);
    }
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (event_ != nullptr) [[unlikely]] {
      end(event_);
    }
  }

 private:
  static Event* begin(std::string_view prefix, std::string_view name, Span<Tensor> inputs);
  /// Takes ownership.
  static void end(Event* begun) noexcept;

  Event* event_ = nullptr;
};

}  // namespace sampan::profiler
