#include "runtime/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sampan/error.h"

namespace sampan {
namespace {

class Parallel : public testing::TestWithParam<int> {
  void SetUp() override { set_num_threads(GetParam()); }
  void TearDown() override { set_num_threads(before_); }

  int before_ = get_num_threads();
};

bool runs_each_task_once(int64_t count) {
  std::vector<int> runs(count);
  parallel_tasks(count, [&](int64_t task) { ++runs[task]; });
  return std::ranges::count(runs, 1) == count;
}

// Whether two tasks ever run at the same time.
bool tasks_meet() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  parallel_tasks(2, [&](int64_t) {
    ++arrived;
    while (arrived < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    met += static_cast<int>(arrived == 2);
  });
  return met == 2;
}

TEST_P(Parallel, RunsEachTaskOnce) {
  for (const int64_t count : {0, 1, 2, 63, 16383, 16384, 100003}) {
    EXPECT_TRUE(runs_each_task_once(count)) << count;
  }
  for (int call = 0; call < 20000; ++call) ASSERT_TRUE(runs_each_task_once(call % 11)) << call;
}

TEST_P(Parallel, RangesCoverEverythingOnce) {
  for (const int64_t n : {0, 1, 7, 1000, 65537}) {
    for (const int64_t grain : {0, 1, 5, 4096}) {
      std::vector<int> runs(n);
      parallel_for(n, grain, [&](int64_t begin, int64_t end) {
        EXPECT_LT(begin, end);
        for (int64_t i = begin; i < end; ++i) ++runs[i];
      });
      EXPECT_EQ(std::ranges::count(runs, 1), n) << "grain " << grain;
    }
  }
}

TEST_P(Parallel, ExceptionReachesTheCallerAndThePoolGoesOn) {
  for (int64_t failing = 0; failing < 40; ++failing) {
    const auto body = [&](int64_t task) {
      if (task >= failing) throw std::domain_error("task");
    };
    EXPECT_THROW(parallel_tasks(40, body), std::domain_error);
    EXPECT_TRUE(runs_each_task_once(40));
  }
}

TEST_P(Parallel, NestedCallsRunInline) {
  parallel_tasks(8, [](int64_t) {
    const auto outer = std::this_thread::get_id();
    EXPECT_EQ(available_threads(), 1);
    parallel_tasks(8, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), outer); });
  });
}

TEST_P(Parallel, SeveralThreadsCallAtOnce) {
  std::vector<std::jthread> callers(4);
  for (auto& caller : callers) {
    caller = std::jthread([] {
      for (int call = 0; call < 3000; ++call) ASSERT_TRUE(runs_each_task_once(17));
    });
  }
}

TEST_P(Parallel, WakesSleepingWorkers) {
  if (GetParam() == 1) return;
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(tasks_meet());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST_P(Parallel, ForkedChildHasWorkersOfItsOwn) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) parallel_tasks(64, [](int64_t) {});
  });
  for (int round = 0; round < 5; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(runs_each_task_once(100) && (GetParam() == 1 || tasks_meet()) ? 0 : 1);
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, Parallel, testing::Values(1, 2, 5, 64));

TEST(ThreadCount, MustBePositive) { EXPECT_THROW(set_num_threads(0), Error); }

}  // namespace
}  // namespace sampan
