// Moves tasks along. MPI makes progress only while it is being called, so a thread that waits polls
// it, and a background thread does so while tasks are pending and nobody waits.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/function_ref.h"
#include "core/recorder.h"
#include "distributed/roll_call.h"

namespace sampan::distributed {

/// It owes the results of tasks that have not been waited for.
class Engine final : public Debtor {
 public:
  /// Never destroyed.
  static Engine& instance();

  /// Once, in a job of several processes. `control` is a communicator of them all, for its own use.
  void connect(const Mpi& mpi, Handle control, int rank);
  const Mpi& mpi() const { return *mpi_; }

  void start(const std::shared_ptr<Task>& task);
  /// Throws if the task fails, or an earlier one has without anyone hearing of it.
  void wait(Task& task, Seconds timeout);
  bool is_done(Task& task);
  /// For the tasks of one group, or of all.
  void drain(const Members* group);
  void settle(Storage& storage) override;

  /// For MPI calls outside tasks.
  void locked(FunctionRef<void()> f);
  /// At exit: finished tasks are no longer freed, since their tensors may need a binding's code.
  void stop_freeing() { frees_ = false; }
  /// Throws if MPI may no longer be used.
  void require_intact();

 private:
  using Tasks = std::vector<std::shared_ptr<Task>>;

  std::unique_lock<std::mutex> lock();
  void poll();
  void advance(Task& task);
  void fail_all(const std::string& reason);
  void time_out(const Task& task, Seconds timeout);
  Seconds pause(Clock::time_point now) const;
  void conclude(Task& task, std::unique_lock<std::mutex>& held);
  void retire(std::unique_lock<std::mutex>& held);
  void run_in_background();

  std::mutex mutex_;
  std::condition_variable wake_;
  const Mpi* mpi_ = nullptr;
  pid_t process_ = 0;
  std::optional<RollCall> roll_call_;
  Tasks pending_;
  /// Callers free these, because freeing a tensor can need a binding's lock.
  Tasks finished_;
  /// Never freed: MPI may still write to their memory.
  Tasks failed_;
  /// Why nothing more can be sent, after a timeout or an error of MPI's.
  std::string broken_;
  Clock::time_point last_step_;
  Clock::time_point last_listened_;
  std::atomic<int> waiters_ = 0;
  std::atomic<bool> frees_ = true;
};

}  // namespace sampan::distributed
