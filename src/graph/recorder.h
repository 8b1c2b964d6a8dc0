// The recorder of a compiled region. It writes calls down, and when a value is wanted it runs the
// plan for what it has, and starts again.
#pragma once

#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "graph/deferred.h"
#include "graph/describe.h"
#include "sampan/compile.h"

namespace sampan::graph {

/// While set, it is told of each graph that this thread runs.
extern constinit thread_local const std::function<void(const Report&)>* observer;

/// A call that writes no more elements than this runs at once if it can. Tests lower it.
extern constinit std::atomic<int64_t> trifle_elements;

class GraphRecorder final : public Recorder, public Debtor, public Backlog {
 public:
  /// Recorders are reused and never destroyed, so another thread may always follow a `debtor`.
  static GraphRecorder& acquire(const CompileOptions& options);
  /// It must have been flushed.
  void release();
  /// Acquires one and makes it this thread's; null if the thread's present recorder serves.
  static GraphRecorder* enter(CompileOptions options);
  void leave();
  bool is_locked();

  bool takes(const Call& call, Span<Layout> outputs, Device device) override;
  Tensor allocate(Layout layout, Device device) override;
  void record(const Call& call, Outputs outputs, Device device) override;
  void settle(Storage& storage) override;
  void issue() override { flush("a collective that is not in the graph had to follow it"); }

  /// Runs what has been recorded. `cause` is for an observer.
  void flush(std::string_view cause);
  /// Records the work of the storage's recipe.
  void replay(DeferredStorage& storage);
  /// Flushes if anything that has been recorded reads the storage.
  void finish_reading(Storage& storage);

 private:
  struct Slot {
    Ref<Storage> storage;
    Device device;
    bool is_input;
  };

  bool is_ready(const Call& call, Outputs outputs);
  void make_ready(const Call& call, Outputs outputs);
  void add(const Call& call, Outputs outputs, Device device);
  uint32_t slot_of(Storage& storage, Device device);
  /// The entry of the table that has this input's slot, or kNone.
  uint32_t& entry_of(const Storage& storage);
  const Trace& closed_trace();
  void run_plan(const Plan& plan);
  void deliver(const std::shared_ptr<const Plan>& plan);
  /// Leaves the slots in `finished`. What has not been delivered has failed.
  void reset(std::vector<Slot>& finished);

  std::mutex mutex_;
  CompileOptions options_;
  GraphRecorder* outer_ = nullptr;
  Trace trace_;
  std::vector<Slot> slots_;
  /// Open addressing, at most half full. Several threads may read an input at once, so its slot
  /// cannot be kept in the storage.
  std::vector<uint32_t> input_table_ = std::vector<uint32_t>(64, kNone);
  size_t inputs_ = 0;
  size_t input_bytes_ = 0;
  /// These are the recording thread's own, and need no lock.
  int64_t trifle_elements_ = 0;
  bool has_recorded_ = false;
  bool full_ = false;
  /// The recording is short, and has no pointwise call.
  bool barren_ = false;
  const Storage* replayed_ = nullptr;
  /// For a run.
  std::vector<Ref<Storage>> buffers_;
  std::vector<Scalar> numbers_;
};

}  // namespace sampan::graph
