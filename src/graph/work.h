#pragma once

#include "graph/graph.h"

namespace sampan::graph {

/// Of a matrix product, a convolution or attention, done the plain way; zero for any other node.
double multiply_adds(const Node& node);

}  // namespace sampan::graph
