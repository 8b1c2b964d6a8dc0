#include "core/profiler.h"

#include <chrono>
#include <memory>
#include <new>
#include <utility>

#include "core/check.h"
#include "core/fork_safe_mutex.h"

namespace sampan::profiler {
namespace {

std::atomic<bool> with_shapes = false;
std::atomic<int64_t> threads_seen = 0;

// The mutex guards the rest.
ForkSafeMutex mutex;
std::vector<Event> events;
int64_t started_at = 0;
bool lost_events = false;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

std::atomic<bool> running = false;

void start(bool record_shapes) {
  const std::scoped_lock lock(mutex);
  SAMPAN_CHECK(!running, RuntimeError, "profile: another profile is already running");
  events.clear();
  lost_events = false;
  started_at = now();
  with_shapes = record_shapes;
  running = true;
}

std::vector<Event> stop() {
  const std::scoped_lock lock(mutex);
  running = false;
  std::vector<Event> finished = std::exchange(events, {});
  if (lost_events) throw std::bad_alloc();
  return finished;
}

Event* Scope::begin(std::string_view prefix, std::string_view name, Span<Tensor> inputs) {
  thread_local const int64_t thread = threads_seen++;
  auto event = std::make_unique<Event>();
  event->name.append(prefix).append(name);
  event->thread = thread;
  for (const Tensor& input : with_shapes ? inputs : Span<Tensor>()) {
    std::vector<int64_t>& shape = event->shapes.emplace_back();
    for (const SymInt size : input.defined() ? input.shape() : ShapeRef()) {
      shape.push_back(size.is_symbolic() ? -1 : size.value());
    }
  }
  event->start = now();
  return event.release();
}

void Scope::end(Event* begun) noexcept {
  const std::unique_ptr<Event> event(begun);
  event->end = now();
  const std::scoped_lock lock(mutex);
  try {
    if (running && event->start >= started_at) events.push_back(std::move(*event));
  } catch (const std::bad_alloc&) {
    lost_events = true;
  }
}

}  // namespace sampan::profiler
