#include "distributed/engine.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "core/check.h"

namespace sampan::distributed {
namespace {

using namespace std::chrono_literals;

/// Ranks that keep in step arrive within this of each other, and sleeping would make them drift.
constexpr Seconds kSpin = 5ms;
constexpr Seconds kShortestSleep = 100us;
constexpr Seconds kLongestSleep = 2ms;
constexpr Seconds kListenEvery = 10ms;

}  // namespace

Engine& Engine::instance() {
  static Engine& engine = *new Engine;
  return engine;
}

void Engine::connect(const Mpi& mpi, Handle control, int rank) {
  const auto held = lock();
  mpi_ = &mpi;
  process_ = getpid();
  roll_call_.emplace(mpi, control, rank);
  std::thread([this] { run_in_background(); }).detach();
}

std::unique_lock<std::mutex> Engine::lock() {
  SAMPAN_CHECK(process_ == 0 || process_ == getpid(), RuntimeError,
               "a forked process, such as a DataLoader's worker, cannot take part in collectives");
  return std::unique_lock(mutex_);
}

void Engine::locked(FunctionRef<void()> f) {
  const auto held = lock();
  f();
}

void Engine::require_intact() {
  const auto held = lock();
  SAMPAN_CHECK(broken_.empty(), RuntimeError, "the job has failed: {}", broken_);
  for (const auto& task : failed_) {
    if (!std::exchange(task->is_reported, true)) SAMPAN_FAIL(RuntimeError, "{}", task->failure);
  }
}

void Engine::start(const std::shared_ptr<Task>& task) {
  auto held = lock();
  Members& group = *task->group;
  SAMPAN_CHECK(broken_.empty(), RuntimeError, "the job has failed: {}", broken_);
  SAMPAN_CHECK(!group.destroyed, RuntimeError, "group '{}' has been destroyed", group.name);
  if (task->is_collective) task->sequence = group.started++;
  if (task->owed) task->owed->debtor.store(this, std::memory_order_release);
  pending_.push_back(task);
  poll();
  if (!pending_.empty()) wake_.notify_one();
  retire(held);
}

void Engine::advance(Task& task) {
  if (task.is_collective && task.sequence != task.group->finished) return;
  for (Mpi::Status status; !task.done;) {
    for (int complete = 0; !task.requests.empty(); task.requests.pop_back()) {
      mpi_->check(mpi_->test(&task.requests.back(), &complete, &status));
      if (complete == 0) return;
    }
    if (!task.is_ready()) return;
    task.done = task.step();
    last_step_ = Clock::now();
  }
  if (task.is_collective) ++task.group->finished;
}

void Engine::poll() {
  try {
    for (const auto& task : pending_) advance(*task);
    std::erase_if(pending_, [&](const auto& task) {
      if (task->done) (task->failure.empty() ? finished_ : failed_).push_back(task);
      return task->done;
    });
    if (pending_.empty() || Clock::now() - last_listened_ < kListenEvery) return;
    last_listened_ = Clock::now();
    roll_call_->listen(*pending_.front());
  } catch (const std::exception& error) {
    fail_all(error.what());
  }
}

void Engine::fail_all(const std::string& reason) {
  broken_ = reason;
  for (const auto& task : std::exchange(pending_, {})) {
    task->done = true;
    task->failure = reason;
    failed_.push_back(task);
  }
}

void Engine::time_out(const Task& task, Seconds timeout) {
  const Members& group = *task.group;
  fail_all(text("rank {} timed out after {:g} s in {} of group '{}': {}", group.ranks[group.rank],
                timeout.count(), task.signature, group.name, roll_call_->verdict(task)));
}

/// How long to sleep before polling again.
Seconds Engine::pause(Clock::time_point now) const {
  const bool moving = std::ranges::any_of(pending_, [](const auto& t) { return t->is_moving; });
  const Seconds quiet = now - last_step_;
  if (quiet < (moving ? Seconds(1) : kSpin)) return {};
  return std::clamp<Seconds>(quiet / 100, kShortestSleep, kLongestSleep);
}

void Engine::wait(Task& task, Seconds timeout) {
  auto held = lock();
  const Clock::time_point began = last_step_ = Clock::now();
  // The roll call fits inside the timeout.
  const Seconds patience = timeout - std::min(timeout / 4, Seconds(2));
  // Those behind the first of a group's collectives have not been seen by other ranks yet.
  const auto stuck = [&]() -> const Task& {
    for (const auto& other : pending_) {
      if (task.is_collective && other->is_collective && other->group == task.group) return *other;
    }
    return task;
  };
  ++waiters_;
  for (bool asked = false; poll(), !task.done;) {
    const Clock::time_point now = Clock::now();
    if (now - began > patience && !std::exchange(asked, true)) {
      try {
        roll_call_->ask(stuck());
      } catch (const Error& error) {
        fail_all(error.what());
      }
    } else if (now - began > timeout) {
      time_out(stuck(), timeout);
    }
    const Seconds sleep = pause(now);
    held.unlock();
    sleep.count() > 0 ? std::this_thread::sleep_for(sleep) : std::this_thread::yield();
    held.lock();
  }
  --waiters_;
  conclude(task, held);
}

bool Engine::is_done(Task& task) {
  auto held = lock();
  poll();
  if (!task.done && Clock::now() - task.began < task.group->timeout) return false;
  held.unlock();
  wait(task, std::min(task.group->timeout, Seconds(1)));
  return true;
}

void Engine::conclude(Task& task, std::unique_lock<std::mutex>& held) {
  std::string failure = task.failure;
  for (const auto& other : failed_) {
    const bool is_earlier = other->began < task.began && !other->is_reported;
    if (!is_earlier) continue;
    other->is_reported = true;
    failure = other->failure;
    break;
  }
  task.is_reported = true;
  retire(held);
  SAMPAN_CHECK(failure.empty(), RuntimeError, "{}", failure);
  if (frees_) task.hand_over();  // another thread may have taken it, and not be done
}

/// Unlocks, and lets go of the finished tasks.
void Engine::retire(std::unique_lock<std::mutex>& held) {
  const Tasks tasks = frees_ ? std::exchange(finished_, {}) : Tasks();
  held.unlock();
  for (const auto& task : tasks) {
    try {
      task->hand_over();
      if (task->owed) task->owed->debtor.store(nullptr, std::memory_order_release);
    } catch (const std::exception& error) {
      locked([&] { failed_.emplace_back(task)->failure = error.what(); });
    }
  }
}

void Engine::drain(const Members* group) {
  Tasks tasks;
  locked([&] { tasks = pending_; });
  for (const auto& task : tasks) {
    if (group == nullptr || task->group.get() == group) wait(*task, task->group->timeout);
  }
}

void Engine::settle(Storage& storage) {
  std::shared_ptr<Task> owing;
  locked([&] {
    for (const Tasks* tasks : {&pending_, &finished_, &failed_}) {
      for (const auto& task : *tasks) {
        if (task->owed.get() == &storage) owing = task;
      }
    }
  });
  if (!owing) return;  // another thread was first
  wait(*owing, owing->group->timeout);
  if (!frees_) storage.debtor = nullptr;
}

void Engine::run_in_background() {
  std::unique_lock held(mutex_);
  while (true) {
    wake_.wait(held, [&] { return !pending_.empty(); });
    Seconds sleep = std::max(pause(Clock::now()), kShortestSleep);
    held.unlock();
    do {
      std::this_thread::sleep_for(std::exchange(sleep, kLongestSleep));
    } while (waiters_ > 0);
    held.lock();
    if (!pending_.empty()) poll();
  }
}

}  // namespace sampan::distributed
