#include "graph/graph.h"

#include <utility>

#include "core/geometry.h"
#include "schema/copy.h"

namespace sampan::graph {

bool operator==(const View& a, const View& b) {
  return a.buffer == b.buffer && a.number == b.number && a.conj == b.conj && a.neg == b.neg &&
         a.dtype() == b.dtype() && a.layout.offset == b.layout.offset &&
         same_steps(a.layout, b.layout);
}

bool Node::is_copy() const { return is<op::RawWrite>(); }

Node copy_node(View target, View source, Device device) {
  return {&op::RawWrite::op, device, {std::move(source)}, {std::move(target)}};
}

uint32_t Graph::constant(Scalar value) {
  constexpr size_t kSearched = 16;
  const size_t end = std::min(numbers.size(), recorded_numbers + kSearched);
  for (size_t i = recorded_numbers; i < end && value.dtype() == DType::Int64; ++i) {
    if (numbers[i].dtype() == DType::Int64 && numbers[i].to<int64_t>() == value.to<int64_t>()) {
      return static_cast<uint32_t>(i);
    }
  }
  numbers.push_back(value);
  return static_cast<uint32_t>(numbers.size() - 1);
}

View Graph::number(uint32_t index) const {
  return {.number = index, .layout = {{}, {}, numbers[index].dtype()}};
}

View Graph::temporary(Layout layout, Device device) {
  buffers.push_back({bytes_needed(layout).value(), device});
  return {.buffer = static_cast<uint32_t>(buffers.size() - 1), .layout = std::move(layout)};
}

bool Graph::is_whole(const View& view) const {
  return view.is_tensor() && !view.conj && !view.neg && view.layout.offset == 0 &&
         view.bytes() == buffers[view.buffer].bytes && is_dense(view.layout);
}

std::vector<Usage> usage_of(const Graph& graph) {
  std::vector<Usage> usage(graph.buffers.size());
  for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
    for_each_tensor(graph.nodes[i], [&](const View& view, bool written) {
      Usage& use = usage[view.buffer];
      if (!written) {
        ++use.reads;
        use.last_reader = i;
      } else if (use.producer == kNone && !graph.buffers[view.buffer].is_input()) {
        use.producer = i;
      } else if (!use.is_rewritten()) {
        use.rewriter = i;
      }
    });
  }
  return usage;
}

}  // namespace sampan::graph
