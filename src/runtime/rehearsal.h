#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "core/function_ref.h"

namespace sampan {

/// Shows how work would divide among more threads than the machine has. While one lives, this
/// thread's parallel calls are cut up as usual, but it runs the tasks itself and times each.
class Rehearsal {
 public:
  Rehearsal();
  ~Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  /// For each parallel call, the seconds of the serial work before it and then of each task. The
  /// last entry is the serial work after them all.
  std::vector<std::vector<double>> finish();

  /// Returns false, having run nothing, if this thread has no rehearsal.
  static bool try_run(int64_t count, FunctionRef<void(int64_t)> body);
  static bool is_in_task();

 private:
  double lap();

  Rehearsal* outer_;
  bool in_task_ = false;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  std::vector<std::vector<double>> jobs_;
};

}  // namespace sampan
