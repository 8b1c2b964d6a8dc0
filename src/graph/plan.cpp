#include "graph/plan.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <unordered_map>

#include "core/fork_safe_mutex.h"

namespace sampan::graph {
namespace {

/// The dying input of a loop whose elements the output can replace one for one.
uint32_t find_donor(const Graph& graph, const Node& node, const View& output,
                    Span<uint32_t> candidates) {
  if (!node.loop || !graph.is_whole(output)) return kNone;
  for (const uint32_t candidate : candidates) {
    const auto fits = [&](const View& view) {
      return view.buffer != candidate ||
             (view.layout.offset == 0 && view.steps() == output.steps() &&
              itemsize(view.dtype()) == itemsize(output.dtype()));
    };
    const auto is_candidate = [&](const View& view) { return view.buffer == candidate; };
    if (graph.buffers[candidate].bytes == output.bytes() &&
        std::all_of(node.inputs.begin(), node.inputs.end(), fits) &&
        std::none_of(node.outputs.begin(), node.outputs.end(), is_candidate)) {
      return candidate;
    }
  }
  return kNone;
}

void compile_loop(const Node& node, Span<Plan::Step::Birth> births = {}) {
  Loop& loop = node.loop->program;
  SmallVector<uint32_t, 16> memories;
  for_each_tensor(node, [&](const View& view, bool) {
    uint32_t buffer = view.buffer;
    for (const Plan::Step::Birth& birth : births) {
      if (birth.buffer == view.buffer && birth.donor != kNone) buffer = birth.donor;
    }
    loop.arrays[memories.size()].memory =
        std::find(memories.begin(), memories.end(), buffer) - memories.begin();
    memories.push_back(buffer);
  });
  loop.device = node.device;
  node.loop->kernel = loop_compiler(node.device).compile(loop);
}

std::vector<Plan::Step> plan_memory(const Graph& graph) {
  std::vector<Plan::Step> steps(graph.nodes.size());
  std::vector<bool> met(graph.buffers.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    for_each_tensor(graph.nodes[i], [&](const View& view, bool) {
      if (!met[view.buffer] && graph.buffers[view.buffer].fate == Fate::Dead) {
        steps[i].deaths.push_back(view.buffer);
      }
      met[view.buffer] = true;
    });
  }
  std::vector<bool> born(graph.buffers.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    SmallVector<uint32_t, 2> candidates = steps[i].deaths;
    for (const View& view : node.outputs) {
      if (!view.is_tensor() || graph.buffers[view.buffer].is_input() || born[view.buffer]) continue;
      born[view.buffer] = true;
      const uint32_t donor = find_donor(graph, node, view, candidates);
      steps[i].births.push_back({view.buffer, donor});
      if (donor == kNone) continue;
      candidates.erase(std::find(candidates.begin(), candidates.end(), donor) - candidates.begin());
    }
  }
  return steps;
}

class PlanCache {
 public:
  static PlanCache& instance() {
    // Never destroyed, since another thread may be compiling at exit.
    static PlanCache* const cache = new PlanCache;
    return *cache;
  }

  std::shared_ptr<const Plan> find(const Trace& trace) {
    const std::lock_guard lock(mutex_);
    const auto [first, last] = index_.equal_range(trace.digest());
    for (auto match = first; match != last; ++match) {
      if (!std::ranges::equal(match->second->words, trace.words())) continue;
      entries_.splice(entries_.begin(), entries_, match->second);
      return entries_.front().plan;
    }
    return nullptr;
  }

  void add(const Trace& trace, std::shared_ptr<const Plan> plan) {
    const Span<int64_t> words = trace.words();
    const std::lock_guard lock(mutex_);
    entries_.push_front({trace.digest(), {words.begin(), words.end()}, std::move(plan)});
    index_.emplace(trace.digest(), entries_.begin());
    words_ += words.size();
    while (entries_.size() > kMostPlans || (words_ > kMostWords && entries_.size() > 1)) evict();
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    while (!entries_.empty()) evict();
  }

 private:
  static constexpr size_t kMostPlans = 1024;
  /// About 100,000 operations.
  static constexpr size_t kMostWords = 3'000'000;

  struct Entry {
    uint64_t digest;
    std::vector<int64_t> words;
    std::shared_ptr<const Plan> plan;
  };

  void evict() {
    auto match = index_.find(entries_.back().digest);
    while (&*match->second != &entries_.back()) ++match;
    index_.erase(match);
    words_ -= entries_.back().words.size();
    entries_.pop_back();
  }

  ForkSafeMutex mutex_;
  /// The most recently used first.
  std::list<Entry> entries_;
  std::unordered_multimap<uint64_t, std::list<Entry>::iterator> index_;
  size_t words_ = 0;
};

std::atomic<int64_t> made = 0;

}  // namespace

Plan::Plan(Graph recorded, Settings settings) : graph(std::move(recorded)) {
  remove_dead_nodes(graph);
  simplify(graph);
  delay_waits(graph);
  if (!settings.primitives_only) match_patterns(graph);
  remove_dead_nodes(graph);
  recipes = choose_recipes(graph, settings.memory_budget);
  if (!settings.primitives_only) fuse_residual_norms(graph);
  remove_dead_nodes(graph);
  fuse_loops(graph);
  fuse_bands(graph);
  steps = plan_memory(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.loop) compile_loop(node, steps[i].births);
    if (!node.band) continue;
    for (const Node& member : node.band->nodes) {
      if (member.loop) compile_loop(member);
    }
  }
}

std::shared_ptr<const Plan> plan_for(const Trace& trace) {
  if (auto plan = PlanCache::instance().find(trace)) return plan;
  auto plan = std::make_shared<const Plan>(trace.graph(), trace.settings());
  PlanCache::instance().add(trace, plan);
  ++made;
  return plan;
}

int64_t plans_made() { return made; }

void clear_plans() { PlanCache::instance().clear(); }

}  // namespace sampan::graph
