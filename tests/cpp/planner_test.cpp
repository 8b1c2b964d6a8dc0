#include "runtime/device/planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace sampan::accel {
namespace {

using Sizes = std::vector<uint64_t>;

uint64_t earned(const Sizes& requests, uint64_t grant) {
  uint64_t total = 0;
  for (const uint64_t size : requests) total += size <= grant ? size : 0;
  return total;
}

/// The most earnings, and then the most bytes left, of all the choices from buffer `first` on.
std::pair<uint64_t, uint64_t> brute_force(const std::vector<Sizes>& buffers, size_t first,
                                          uint64_t room) {
  if (first == buffers.size()) return {0, room};
  auto best = brute_force(buffers, first + 1, room);
  for (const uint64_t grant : buffers[first]) {
    if (buffers[first].size() < 2 || grant > room) continue;
    auto choice = brute_force(buffers, first + 1, room - grant);
    choice.first += earned(buffers[first], grant);
    best = std::max(best, choice);
  }
  return best;
}

TEST(Planner, GrantsWhatEarnsMost) {
  const ScratchPlan plan = plan_scratch({{64, 64, 256}, {128, 128, 128}, {192}}, 256);
  EXPECT_EQ(plan.grants, (Sizes{64, 128, 0}));
  EXPECT_EQ(plan.earnings, 512U);
  EXPECT_EQ(plan.left, 64U);
}

TEST(Planner, CountsIn64Bits) {
  constexpr uint64_t kHuge = uint64_t{3} << 32U;
  const ScratchPlan plan = plan_scratch({{kHuge, kHuge}, {kHuge + 64, kHuge + 64}}, kHuge + 191);
  EXPECT_EQ(plan.grants, (Sizes{0, kHuge + 64}));
  EXPECT_EQ(plan.left, 64U);
}

TEST(Planner, MatchesBruteForce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 3000; ++trial) {
    // Few sizes make many ties.
    const uint64_t unit = trial % 2 == 0 ? 64 : 37;
    std::vector<Sizes> buffers(random() % 7);
    for (Sizes& requests : buffers) {
      requests.resize(1 + random() % 4);
      for (uint64_t& size : requests) size = unit * (1 + random() % 6);
    }
    const uint64_t capacity = random() % 1000;
    const ScratchPlan plan = plan_scratch(buffers, capacity);
    const auto [earnings, left] = brute_force(buffers, 0, capacity);
    uint64_t total = 0;
    for (size_t i = 0; i < buffers.size(); ++i) total += earned(buffers[i], plan.grants[i]);
    ASSERT_EQ(total, earnings);
    ASSERT_EQ(plan.earnings, earnings);
    ASSERT_EQ(std::accumulate(plan.grants.begin(), plan.grants.end(), uint64_t{0}),
              capacity - left);
    ASSERT_EQ(plan.left, left / 64 * 64);
  }
}

}  // namespace
}  // namespace sampan::accel
