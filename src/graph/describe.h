// What explain() shows of a graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/plan.h"

namespace sampan::graph {

struct Report {
  /// Why it ran when it did.
  std::string cause;
  /// A line for each node.
  std::vector<std::string> before;
  std::vector<std::string> after;
  /// A line for each node that stands for several operations.
  std::vector<std::string> fusions;
  /// For each node of `after`, its short name and the nodes whose results it reads.
  std::vector<std::string> labels;
  std::vector<std::vector<uint32_t>> sources;
  /// Of the buffers that only backward needs: those kept, and those that it recomputes.
  int64_t saved_bytes = 0;
  int64_t recomputed_bytes = 0;
  /// Of the recorded nodes.
  double multiply_adds = 0;
};

Report describe(const Graph& recorded, const Plan& plan, std::string_view cause);

}  // namespace sampan::graph
