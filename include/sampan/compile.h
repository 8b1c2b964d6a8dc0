#pragma once

#include <cstdint>
#include <optional>

namespace sampan {

namespace graph {
class GraphRecorder;
}

struct CompileOptions {
  /// The most bytes to keep for backward from each graph, as far as recomputing can bring it down.
  std::optional<int64_t> memory_budget;
  /// Asking for a value that has not been computed yet is an error.
  bool whole_graph = false;
  /// On an accelerator, work that repeats is captured in a graph and replayed.
  bool replays = false;
};

/// While it lives, this thread's operations are recorded, and run fused when a value is needed or
/// the scope ends. Results are as without it. Inside another scope it does nothing, unless it has
/// options to add.
class CompileScope {
 public:
  explicit CompileScope(const CompileOptions& options = {});
  CompileScope(const CompileScope&) = delete;
  CompileScope& operator=(const CompileScope&) = delete;
  /// Finishes too, but leaves an error to whoever reads a result.
  ~CompileScope();

  /// Runs what has been recorded, and ends the recording.
  void finish();

 private:
  graph::GraphRecorder* recorder_ = nullptr;
};

}  // namespace sampan
