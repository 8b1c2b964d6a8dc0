#include "runtime/device/scratch.h"

#include <algorithm>

#include "core/check.h"
#include "runtime/device/runtime.h"

namespace sampan::accel {
namespace {

constinit thread_local Workspace* innermost = nullptr;

void count(TierStats& stats, uint64_t size, uint64_t in_use) {
  ++stats.requests;
  stats.bytes += size;
  stats.peak = std::max(stats.peak, in_use);
}

}  // namespace

ScratchTiers::ScratchTiers(Accelerator& accelerator, ScratchSizes sizes)
    : accelerator_(accelerator), fast_stack_size_(sizes.fast) {
  const auto reserve = [&](uint64_t size, Tier tier) {
    void* data = size == 0 ? nullptr : accelerator.allocate(size, tier);
    SAMPAN_CHECK(size == 0 || data != nullptr, OutOfMemoryError,
                 "{} has no room for a stream's {} bytes of {} scratch",
                 accelerator.properties().name, size, tier == Tier::Fast ? "L3" : "global");
    return static_cast<std::byte*>(data);
  };
  fast_ = reserve(sizes.fast, Tier::Fast);
  try {
    global_ = reserve(sizes.global, Tier::Global);
  } catch (const Error&) {
    if (fast_ != nullptr) accelerator.release(fast_, Tier::Fast);
    throw;
  }
  stats_.fast.size = sizes.fast;
  stats_.global.size = sizes.global;
}

ScratchTiers::~ScratchTiers() {
  if (fast_ != nullptr) accelerator_.release(fast_, Tier::Fast);
  if (global_ != nullptr) accelerator_.release(global_, Tier::Global);
}

void ScratchTiers::start_recording() {
  SAMPAN_CHECK(!recorded_, RuntimeError, "plan_scratch: the stream is already being recorded");
  recorded_.emplace();
  grants_.clear();
  fast_stack_size_ = stats_.fast.size;
}

std::map<ScratchTiers::BufferName, uint64_t> ScratchTiers::finish_recording(bool adopt) {
  auto recorded = std::exchange(recorded_, std::nullopt);
  if (!recorded || !adopt) return {};
  std::erase_if(*recorded, [](const auto& entry) { return entry.second.size() < 2; });
  std::vector<std::vector<uint64_t>> requests;
  for (const auto& entry : *recorded) requests.push_back(entry.second);
  const ScratchPlan plan = plan_scratch(requests, stats_.fast.size);

  std::map<BufferName, uint64_t> sizes;
  uint64_t offset = fast_stack_size_ = plan.left;
  for (const auto& entry : *recorded) {
    const uint64_t size = plan.grants[grants_.size()];
    grants_.emplace(entry.first, Grant{offset, size});
    sizes.emplace(entry.first, size);
    offset += size;
  }
  return sizes;
}

Workspace::Workspace(Stream& stream, std::string_view operation)
    : stream_(stream),
      operation_(operation),
      lock_(stream.runtime.mutex),
      outer_(std::exchange(innermost, this)),
      use_before_(stream.scratch.use_) {}

Workspace::~Workspace() {
  for (std::byte* data : allocated_) stream_.runtime.release(data);
  for (ScratchTiers::Grant* grant : granted_) grant->in_use = false;
  stream_.scratch.use_ = use_before_;
  innermost = outer_;
}

Workspace& Workspace::current() { return *innermost; }

std::byte* Workspace::take_fast(uint64_t size, int64_t ordinal) {
  ScratchTiers& tiers = stream_.scratch;
  if (tiers.recorded_) (*tiers.recorded_)[{std::string(operation_), ordinal}].push_back(size);
  const auto planned = tiers.grants_.empty()
                           ? tiers.grants_.end()
                           : tiers.grants_.find({std::string(operation_), ordinal});
  uint64_t offset = tiers.use_.fast;
  if (planned == tiers.grants_.end()) {
    if (size > tiers.fast_stack_size_ - offset) return nullptr;
    tiers.use_.fast += size;
  } else {
    ScratchTiers::Grant& grant = planned->second;
    if (size > grant.size || grant.in_use) return nullptr;
    grant.in_use = true;
    granted_.push_back(&grant);
    offset = grant.offset;
    tiers.use_.granted += size;
  }
  count(tiers.stats_.fast, size, tiers.use_.fast + tiers.use_.granted);
  return tiers.fast_ + offset;
}

std::byte* Workspace::take(size_t bytes) {
  ScratchTiers& tiers = stream_.scratch;
  SAMPAN_CHECK(bytes <= INT64_MAX, OutOfMemoryError, "{} bytes of scratch cannot be had", bytes);
  const uint64_t size = ((std::max<uint64_t>(bytes, 1) - 1) | (kScratchAlignment - 1)) + 1;
  // A graph may be replayed on any stream, so its scratch comes from its own pool.
  if (stream_.pool == 0) {
    if (std::byte* data = take_fast(size, requests_++)) return data;
    if (size <= tiers.stats_.global.size - tiers.use_.global) {
      tiers.use_.global += size;
      count(tiers.stats_.global, size, tiers.use_.global);
      return tiers.global_ + (tiers.use_.global - size);
    }
  }
  allocated_.push_back(stream_.allocate(size));
  tiers.use_.overflow += size;
  count(tiers.stats_.overflow, size, tiers.use_.overflow);
  return allocated_.back();
}

}  // namespace sampan::accel
