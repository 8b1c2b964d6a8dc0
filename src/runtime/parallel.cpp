#include "runtime/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/rehearsal.h"

namespace sampan {
namespace {

using Body = FunctionRef<void(int64_t)>;
using Clock = std::chrono::steady_clock;

// Long enough to bridge the Python between two kernels: waking a sleeper takes tens of
// microseconds.
constexpr auto kSpinTime = std::chrono::microseconds(1000);
constexpr int kPausesPerYield = 256;

constexpr int kFieldBits = 14;
constexpr int64_t kMaxTasks = (1 << kFieldBits) - 1;

// Jobs and shares each fit one atomic word, tagged with the job's number. So publishing a job is
// one store however many threads there are, and a worker that wakes late can claim nothing stale.
struct Job {
  uint64_t tasks : kFieldBits;
  uint64_t shares : kFieldBits;
  uint64_t number : 64 - 2 * kFieldBits;
};

struct Share {
  uint64_t taken_from_front : kFieldBits;
  uint64_t taken_from_back : kFieldBits;
  uint64_t job_number : 64 - 2 * kFieldBits;
};

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if the time ran out first. Yielding gives the core to any process that shares it.
template <class Ready>
bool spin_until(const Ready& ready) {
  Clock::time_point deadline;
  for (bool first = true;; first = false) {
    for (int i = 0; i < kPausesPerYield; ++i) {
      if (ready()) return true;
      pause();
    }
    const auto now = Clock::now();
    if (first) deadline = now + kSpinTime;
    if (now > deadline) return false;
    std::this_thread::yield();
  }
}

// Where one thread waits. Waking it costs a single load unless it really sleeps.
class Waiter {
 public:
  template <class Ready>
  void wait(const Ready& ready) {
    if (spin_until(ready)) return;
    std::unique_lock lock(mutex_);
    asleep_ = true;
    signal_.wait(lock, ready);
    asleep_ = false;
  }

  void wake() {
    if (!asleep_) return;
    {
      const std::lock_guard lock(mutex_);
    }
    signal_.notify_one();
  }

 private:
  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable signal_;
};

class Pool {
 public:
  bool taken() const { return taken_.load(std::memory_order_relaxed); }

  // Returns false, having run nothing, if the pool is taken.
  bool try_run(int64_t tasks, int threads, Body body) {
    if (taken() || taken_.exchange(true, std::memory_order_acquire)) return false;
    const int shares = start_workers(static_cast<int>(std::min<int64_t>(tasks, threads)));
    Job job = job_.load(std::memory_order_relaxed);
    job.tasks = tasks;
    job.shares = shares;
    ++job.number;
    body_ = body;
    unfinished_.store(tasks, std::memory_order_relaxed);
    job_.store(job);

    take_part(job, 0);
    seats_[0].waiter.wait([this] { return unfinished_ == 0; });

    std::exception_ptr error;
    if (failed_.load(std::memory_order_relaxed)) {
      error = std::exchange(error_, nullptr);
      failed_ = false;
    }
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct Seat {
    alignas(64) std::atomic<Share> share{};
    alignas(64) Waiter waiter;
  };

  // Returns how many of the wanted threads exist; the system may refuse some.
  int start_workers(int wanted) noexcept {
    try {
      for (; started_ < wanted; ++started_) std::thread(&Pool::serve, this, started_).detach();
    } catch (const std::exception&) {
      return started_;
    }
    return wanted;
  }

  [[noreturn]] void serve(int seat) {
    for (Job job{};;) {
      const uint64_t served = job.number;
      seats_[seat].waiter.wait([&] {
        job = job_.load();
        return job.number != served && seat < static_cast<int>(job.shares);
      });
      take_part(job, seat);
    }
  }

  void take_part(Job job, int seat) {
    const int shares = job.shares;
    // Sleepers are woken down a binary tree, so that no thread makes more than two system calls.
    for (int child = 2 * seat + 1; child <= 2 * seat + 2 && child < shares; ++child) {
      seats_[child].waiter.wake();
    }
    for (int step = 0; step < shares; ++step) {
      const int owner = (seat + step) % shares;
      int64_t done = 0;
      for (int64_t task; (task = claim(job, owner, step == 0)) >= 0; ++done) run(task);
      if (done > 0 && unfinished_.fetch_sub(done) == done) return seats_[0].waiter.wake();
    }
  }

  // The next task from one end of a share, or -1.
  int64_t claim(Job job, int owner, bool from_front) {
    const int64_t tasks = job.tasks;
    const int64_t shares = job.shares;
    const int64_t begin = ceil_div(tasks * owner, shares);
    const int64_t end = ceil_div(tasks * (owner + 1), shares);
    std::atomic<Share>& share = seats_[owner].share;
    for (Share seen = share.load();;) {
      Share next = seen;
      if (seen.job_number != job.number) {
        if (job_.load().number != job.number) return -1;
        next = {0, 0, job.number};
      }
      if (next.taken_from_front + next.taken_from_back == end - begin) return -1;
      const int64_t task =
          from_front ? begin + next.taken_from_front++ : end - ++next.taken_from_back;
      if (share.compare_exchange_weak(seen, next)) return task;
    }
  }

  void run(int64_t task) noexcept {
    if (failed_.load(std::memory_order_relaxed)) return;
    try {
      body_(task);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  static constexpr auto kNothing = [](int64_t) {};

  alignas(64) std::atomic<Job> job_{};
  Body body_ = kNothing;
  std::atomic<bool> failed_{false};
  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<bool> taken_{false};
  int started_ = 1;
  std::exception_ptr error_;
  std::array<Seat, kMaxThreads> seats_;
};

// Never destroyed, since workers outlive static destructors. A forked child has none of the
// workers, and its copy may be in mid-job, so it starts another.
std::atomic<Pool*> current_pool{nullptr};
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

int available_threads() {
  const int threads = get_num_threads();
  return threads > 1 && (pool().taken() || Rehearsal::is_in_task()) ? 1 : threads;
}

void parallel_tasks(int64_t count, Body body) {
  if (count > kMaxTasks) {
    const int64_t group = ceil_div(count, kMaxTasks);
    return parallel_tasks(ceil_div(count, group), [&](int64_t index) {
      const int64_t end = std::min(count, (index + 1) * group);
      for (int64_t task = index * group; task < end; ++task) body(task);
    });
  }
  const int threads = count > 1 ? get_num_threads() : 1;
  if (threads > 1 && Rehearsal::try_run(count, body)) return;
  if (threads > 1 && pool().try_run(count, threads, body)) return;
  for (int64_t task = 0; task < count; ++task) body(task);
}

void detail::split_range(int64_t n, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t threads = available_threads();
  if (threads == 1) return body(0, n);
  // Several ranges a thread leave something to steal; a multiple of the count keeps shares equal.
  int64_t ranges = std::min(ceil_div(n, std::max<int64_t>(grain, 1)), 8 * threads);
  if (ranges > threads) ranges -= ranges % threads;
  // Long ranges start on a cache line, whatever the element size.
  const int64_t unit = n / ranges >= 1024 ? 64 : 1;
  const int64_t units = ceil_div(n, unit);
  const auto start = [&](int64_t range) {
    return std::min(n, (units / ranges * range + units % ranges * range / ranges) * unit);
  };
  parallel_tasks(ranges, [&](int64_t range) { body(start(range), start(range + 1)); });
}

}  // namespace sampan
