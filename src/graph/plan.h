// An optimised graph that is ready to run, and the cache of them.
#pragma once

#include <memory>
#include <vector>

#include "graph/passes.h"
#include "graph/replay.h"
#include "graph/trace.h"

namespace sampan::graph {

struct Plan {
  /// What happens to memory around a node.
  struct Step {
    struct Birth {
      uint32_t buffer;
      /// A buffer that dies in this node, and whose memory it takes; or kNone.
      uint32_t donor;
    };
    SmallVector<Birth, 2> births;
    SmallVector<uint32_t, 2> deaths;
  };

  Plan(Graph recorded, Settings settings);

  Graph graph;
  std::vector<Step> steps;
  std::vector<Recipe> recipes;
  mutable Replays replays;
};

/// The plan of an earlier trace with the same words, or else a new one.
std::shared_ptr<const Plan> plan_for(const Trace& trace);

/// How many plans have been made, in this process.
int64_t plans_made();
void clear_plans();

/// `buffers` comes with the inputs, and is left with the buffers that are not dead. Of those, one
/// that it already has is used.
void run(const Plan& plan, std::vector<Ref<Storage>>& buffers, Span<Scalar> numbers);

/// A node's operation as the spine would call it, on the storage that `storage_of` gives each view.
void with_call(const Node& node, FunctionRef<Ref<Storage>(const View&, Layout&)> storage_of,
               Span<Scalar> numbers, FunctionRef<void(const Call&, Outputs)> use);

}  // namespace sampan::graph
