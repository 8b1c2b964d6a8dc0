#include "core/fork_safe_mutex.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>

namespace sampan {
namespace {

TEST(ForkSafeMutex, ChildFindsTheStateWholeInEitherOrderOfLocking) {
  static std::array<std::array<ForkSafeMutex, 2>, 2> pairs;
  for (const size_t outer : {0, 1}) {
    auto& mutexes = pairs[outer];
    bool halfway = false;
    const std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        const std::lock_guard first(mutexes[outer]);
        halfway = true;
        std::this_thread::sleep_for(std::chrono::microseconds(300));
        const std::lock_guard second(mutexes[1 - outer]);
        halfway = false;
      }
    });
    for (int round = 0; round < 10; ++round) {
      const pid_t child = fork();
      if (child == 0) _exit(!halfway && mutexes[0].try_lock() && mutexes[1].try_lock() ? 0 : 1);
      int status = -1;
      ASSERT_EQ(waitpid(child, &status, 0), child);
      EXPECT_EQ(status, 0);
    }
  }
}

}  // namespace
}  // namespace sampan
