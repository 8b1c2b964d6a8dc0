// Runs a block's threads as coroutines, with real barriers and shuffles. A warp runs as far as it
// can before the next starts, last first, so a missing barrier gives a wrong result.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "simulated_kernel.h"

class SimulatedBlock {
 public:
  static constexpr int kThreads = 256;
  using Entry = void (*)(const void*);

  static SimulatedBlock& only() {
    static SimulatedBlock block;
    return block;
  }

  /// Null, or what the kernel did wrong.
  const char* run(Entry entry, const void* arguments, unsigned number, int lanes) {
    entry_ = entry;
    arguments_ = arguments;
    interface.block.x = number;
    for (Thread& thread : threads_) {
      getcontext(&thread.context);
      thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
      thread.context.uc_link = &scheduler_;
      makecontext(&thread.context, [] { only().entry_(only().arguments_); }, 0);
    }
    while (true) {
      for (int first = kThreads - lanes; first >= 0; first -= lanes) {
        if (const char* fault = run_warp(first, lanes)) return fault;
      }
      const int done = count(0, kThreads, kDone);
      if (done != 0) return done == kThreads ? nullptr : "only some threads reach a barrier";
    }
  }

  SimulatedThreads interface{{},
                             {},
                             [] { only().pause(kAtBarrier); },
                             [](unsigned long value, int distance) {
                               Thread& thread = only().current();
                               thread.given = value;
                               thread.distance = distance;
                               only().pause(kAtShuffle);
                               return thread.received;
                             }};

 private:
  enum State { kAtBarrier, kAtShuffle, kDone };
  struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(1 << 16);
    State state;
    unsigned long given;
    unsigned long received;
    int distance;
  };

  Thread& current() { return threads_[interface.thread.x]; }

  void pause(State state) {
    current().state = state;
    swapcontext(&current().context, &scheduler_);
  }

  int count(int first, int size, State state) const {
    int found = 0;
    for (int i = first; i < first + size; ++i) found += threads_[i].state == state ? 1 : 0;
    return found;
  }

  const char* run_warp(int first, int lanes) {
    while (true) {
      for (int i = first; i < first + lanes; ++i) {
        interface.thread.x = i;
        threads_[i].state = kDone;
        swapcontext(&scheduler_, &threads_[i].context);
      }
      const int shuffling = count(first, lanes, kAtShuffle);
      if (shuffling == 0) return nullptr;
      if (shuffling != lanes) return "only some lanes reach a shuffle";
      for (int i = first; i < first + lanes; ++i) {
        if (threads_[i].distance >= lanes) return "a shuffle reaches beyond the warp";
        threads_[i].received = threads_[i ^ threads_[i].distance].given;
      }
    }
  }

  std::array<Thread, kThreads> threads_{};
  ucontext_t scheduler_{};
  Entry entry_ = nullptr;
  const void* arguments_ = nullptr;
};
