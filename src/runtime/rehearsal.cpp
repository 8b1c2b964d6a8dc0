#include "runtime/rehearsal.h"

#include <utility>

#include "core/spine.h"

namespace sampan {
namespace {

constinit thread_local Rehearsal* current = nullptr;

}  // namespace

Rehearsal::Rehearsal() : outer_(std::exchange(current, this)) {}

Rehearsal::~Rehearsal() { current = outer_; }

std::vector<std::vector<double>> Rehearsal::finish() {
  jobs_.push_back({lap()});
  return std::exchange(jobs_, {});
}

bool Rehearsal::is_in_task() { return current != nullptr && current->in_task_; }

bool Rehearsal::try_run(int64_t count, FunctionRef<void(int64_t)> body) {
  if (current == nullptr) return false;
  if (current->in_task_) {
    for (int64_t task = 0; task < count; ++task) body(task);
    return true;
  }
  const Scoped inside(current->in_task_, true);
  std::vector<double>& seconds = current->jobs_.emplace_back(count + 1, current->lap());
  current->lap();
  for (int64_t task = 0; task < count; ++task) {
    body(task);
    seconds[task + 1] = current->lap();
  }
  return true;
}

double Rehearsal::lap() {
  const auto now = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(now - std::exchange(last_, now)).count();
}

}  // namespace sampan
