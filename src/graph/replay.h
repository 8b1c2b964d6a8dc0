// Running a plan as a graph of the device's. Python still runs on every call, so only the launches
// are saved. A graph serves the runs that have the very same addresses and numbers, which a caching
// allocator soon makes most of them; any other run is an ordinary one.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "sampan/scalar.h"
#include "sampan/span.h"
#include "sampan/storage.h"

namespace sampan::accel {
class Graph;
class Stream;
}  // namespace sampan::accel

namespace sampan::graph {

struct Plan;

class Replays {
 public:
  /// As graph::run.
  void run(const Plan& plan, std::vector<Ref<Storage>>& buffers, Span<Scalar> numbers);

 private:
  struct Entry {
    std::vector<uint64_t> key;
    /// Null until the key has come up twice.
    std::shared_ptr<accel::Graph> graph;
  };

  std::shared_ptr<accel::Graph> capture(const Plan& plan, std::vector<Ref<Storage>> buffers,
                                        Span<Scalar> numbers, accel::Stream& current);

  std::mutex mutex_;
  /// The most recently used first.
  std::list<Entry> entries_;
  uint64_t pool_ = 0;
  accel::Stream* stream_ = nullptr;
  /// The plan has something that cannot be captured.
  bool refused_ = false;
};

/// How many runs have been replays, in this process.
int64_t replays_made();

}  // namespace sampan::graph
