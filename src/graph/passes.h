// The passes, in the order that they run. Each takes time linear in the size of the graph.
#pragma once

#include "graph/graph.h"

namespace sampan::graph {

/// Drops the nodes whose results nothing can see.
void remove_dead_nodes(Graph& graph);

/// Computes a repeated node once, drops copies that change nothing, and shrinks constant fills.
void simplify(Graph& graph);

/// Moves each wait for a collective down to the first node that needs it, or the next collective.
void delay_waits(Graph& graph);

/// Replaces runs of nodes with a fused operation, and splits those that are better off in a loop.
void match_patterns(Graph& graph);

/// How to compute a buffer again, from buffers that outlive the graph.
struct Recipe {
  uint32_t buffer;
  std::vector<uint32_t> leaves;
  std::vector<Node> nodes;
};

inline constexpr int64_t kNoBudget = -1;

/// Chooses which of the buffers that only the tape holds are not kept, and marks them dead.
std::vector<Recipe> choose_recipes(Graph& graph, int64_t budget);

/// Only now, since a norm by itself makes a cheaper recipe.
void fuse_residual_norms(Graph& graph);

void fuse_loops(Graph& graph);

void fuse_bands(Graph& graph);

}  // namespace sampan::graph
