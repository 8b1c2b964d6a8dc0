// Dividing the small L3 tier among the buffers of a step.
#pragma once

#include <cstdint>
#include <vector>

namespace sampan::accel {

inline constexpr uint64_t kScratchAlignment = 64;

struct ScratchPlan {
  /// For each buffer, 0 or one of the sizes that it asked for.
  std::vector<uint64_t> grants;
  /// The bytes of all the requests that fit in their buffer's grant.
  uint64_t earnings = 0;
  /// What no buffer was granted, rounded down to the alignment.
  uint64_t left = 0;
};

/// The grants that earn most within `capacity`, and of those the smallest in total. `requests` has
/// every size that each buffer asked for; one that asked only once gets nothing.
ScratchPlan plan_scratch(const std::vector<std::vector<uint64_t>>& requests, uint64_t capacity);

}  // namespace sampan::accel
