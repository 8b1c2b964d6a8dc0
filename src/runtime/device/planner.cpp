#include "runtime/device/planner.h"

#include <algorithm>
#include <cstddef>
#include <tuple>

namespace sampan::accel {
namespace {

/// A choice for the buffers so far: `grant` for the last, after the choice numbered `parent`.
struct Choice {
  uint64_t bytes = 0;
  uint64_t earnings = 0;
  uint64_t grant = 0;
  size_t parent = 0;
};
using Choices = std::vector<Choice>;

/// Those that earn more than every smaller one, by size.
Choices undominated(Choices all) {
  std::stable_sort(all.begin(), all.end(), [](const Choice& a, const Choice& b) {
    return std::tuple(a.bytes, b.earnings) < std::tuple(b.bytes, a.earnings);
  });
  Choices kept;
  for (const Choice& choice : all) {
    if (kept.empty() || choice.earnings > kept.back().earnings) kept.push_back(choice);
  }
  return kept;
}

Choices options_of(std::vector<uint64_t> sizes) {
  Choices options(1);
  if (sizes.size() < 2) return options;
  std::sort(sizes.begin(), sizes.end());
  for (const uint64_t size : sizes) options.push_back({size, options.back().earnings + size});
  return undominated(options);
}

}  // namespace

ScratchPlan plan_scratch(const std::vector<std::vector<uint64_t>>& requests, uint64_t capacity) {
  std::vector<Choices> stages = {Choices(1)};
  for (const std::vector<uint64_t>& sizes : requests) {
    Choices next;
    for (const Choice& option : options_of(sizes)) {
      for (size_t parent = 0; parent < stages.back().size(); ++parent) {
        const Choice& before = stages.back()[parent];
        if (option.bytes > capacity - before.bytes) break;
        next.push_back(
            {before.bytes + option.bytes, before.earnings + option.earnings, option.bytes, parent});
      }
    }
    stages.push_back(undominated(next));
  }

  const Choice* choice = &stages.back().back();
  ScratchPlan plan{std::vector<uint64_t>(requests.size()), choice->earnings,
                   (capacity - choice->bytes) / kScratchAlignment * kScratchAlignment};
  for (size_t buffer = requests.size(); buffer-- > 0;) {
    plan.grants[buffer] = choice->grant;
    choice = &stages[buffer][choice->parent];
  }
  return plan;
}

}  // namespace sampan::accel
