#include <algorithm>

#include "graph/passes.h"
#include "schema/collective.h"

namespace sampan::graph {

void delay_waits(Graph& graph) {
  std::vector<Node>& nodes = graph.nodes;
  for (size_t i = 0; i + 1 < nodes.size(); ++i) {
    if (!nodes[i].is<op::RawCommWaitTensor>()) continue;
    bool stays = nodes[i + 1].communicates();
    for_each_tensor(nodes[i + 1], [&](const View& view, bool) {
      stays = stays || view.buffer == nodes[i].inputs[0].buffer;
    });
    if (!stays) std::swap(nodes[i], nodes[i + 1]);
  }
}

}  // namespace sampan::graph
