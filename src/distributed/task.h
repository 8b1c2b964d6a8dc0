// A group's state, and one collective or message on its way.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "distributed/mpi.h"

namespace sampan::distributed {

using Clock = std::chrono::steady_clock;

class DeviceLink;

struct Members {
  int size() const { return static_cast<int>(ranks.size()); }

  std::string name;
  std::vector<int> ranks;
  int rank;
  Seconds timeout;
  bool use_nccl;
  /// None in a job of one.
  Handle communicator = 0;
  std::shared_ptr<Members> twin = {};
  std::shared_ptr<DeviceLink> link = {};

  // Under the engine's lock.
  bool destroyed = false;
  /// Counts of collectives, which run one at a time.
  int64_t started = 0;
  int64_t finished = 0;
  int64_t messages_sent = 0;
};

/// A series of nonblocking MPI calls. Once it has started, it is under the engine's lock.
class Task {
 public:
  Task(std::shared_ptr<Members> group, std::string signature, bool is_collective)
      : group(std::move(group)), signature(std::move(signature)), is_collective(is_collective) {}
  virtual ~Task() = default;

  /// Whether what it waits for besides `requests` has happened.
  virtual bool is_ready() { return true; }
  /// Called on any thread whenever it waits for nothing. Makes more, or returns true at the end.
  virtual bool step() = 0;
  /// After it has succeeded: on a caller's thread, and without the lock.
  void hand_over() {
    const std::lock_guard lock(handing_over_);
    if (!is_handed_over_) finish();
    is_handed_over_ = true;
  }

  const std::shared_ptr<Members> group;
  /// The call as errors show it. Ranks agree on a collective if these are equal.
  const std::string signature;
  const bool is_collective;
  /// Its place among the group's collectives.
  int64_t sequence = -1;
  /// The other end of a message, if it is known.
  int peer = -1;
  /// A result that waits for this task when it is used.
  Ref<Storage> owed;

  std::vector<Handle> requests;
  /// The other ranks have arrived, so polling is useful work.
  bool is_moving = false;
  const Clock::time_point began = Clock::now();
  bool done = false;
  /// Empty unless it failed.
  std::string failure;
  bool is_reported = false;

 protected:
  Handle* new_request() { return &requests.emplace_back(0); }

 private:
  /// What only a caller's thread may do, such as queueing work on a device.
  virtual void finish() {}

  std::mutex handing_over_;
  bool is_handed_over_ = false;
};

/// "rank 3" or "ranks 0, 1, 2", cut short if they are many.
std::string ranks_text(const std::vector<int>& ranks);

}  // namespace sampan::distributed
