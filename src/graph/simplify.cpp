#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

#include "core/geometry.h"
#include "graph/passes.h"
#include "schema/activation.h"
#include "schema/arithmetic.h"
#include "schema/creation.h"

namespace sampan::graph {
namespace {

bool same_attr(const Attr& a, const Attr& b) {
  return a.visit([&]<class A>(const A& x) {
    return b.visit([&]<class B>(const B& y) {
      if constexpr (!std::is_same_v<A, B> || std::is_same_v<A, Generator>) {
        return false;
      } else if constexpr (std::is_same_v<A, Scalar>) {
        return x.dtype() == y.dtype() && x.template to<int64_t>() == y.template to<int64_t>();
      } else {
        return x == y;
      }
    });
  });
}

bool same_layout(const View& a, const View& b) {
  return a.is_tensor() == b.is_tensor() && a.dtype() == b.dtype() && same_steps(a.layout, b.layout);
}

bool same_work(const Node& a, const Node& b) {
  if (a.op != b.op || a.device != b.device || a.inputs != b.inputs) return false;
  for (size_t i = 0; i < a.attrs.size(); ++i) {
    if (a.attr_number(i) != b.attr_number(i)) return false;
    if (a.attr_number(i) == kNone && !same_attr(a.attrs[i], b.attrs[i])) return false;
  }
  return std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                    same_layout);
}

uint64_t hash_of(const Node& node) {
  auto hash = std::bit_cast<uint64_t>(node.op);
  const auto mix = [&](int64_t value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 1; };
  for (const View& view : node.inputs) {
    mix(view.buffer);
    mix(view.number);
    mix(view.layout.offset.value());
  }
  for (const uint32_t number : node.attr_numbers) mix(number);
  for (const Attr& attr : node.attrs) {
    attr.visit([&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Scalar>) {
        if (value.dtype() == DType::Int64) mix(value.template to<int64_t>());
      }
    });
  }
  mix(node.outputs[0].count());
  return hash;
}

class Simplifier {
 public:
  explicit Simplifier(Graph& graph)
      : graph_(graph), usage_(usage_of(graph)), standin_(graph.buffers.size()) {
    std::iota(standin_.begin(), standin_.end(), 0);
    seen_.reserve(graph.nodes.size());
  }

  void run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(nodes.size());
    for (uint32_t i = 0; i < nodes.size(); ++i) {
      Node& node = nodes[i];
      for_each_tensor(node, [&](View& view, bool) { view.buffer = standin_[view.buffer]; });
      if (is_pure(node, i) && (forwards_copy(node) || repeats_another(node))) continue;
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  /// It reads only what has not changed so far, and what it writes never changes.
  bool is_pure(const Node& node, uint32_t index) const {
    bool pure = !node.is<op::RawEmpty>() && !node.communicates();
    for_each_tensor(node, [&](const View& view, bool written) {
      const Usage& use = usage_[view.buffer];
      pure = pure && (written ? !use.is_rewritten() : use.rewriter > index);
    });
    return pure;
  }

  /// Two buffers with the same bytes can be one, unless both are seen afterwards.
  bool can_share(uint32_t kept, uint32_t dropped) const {
    const Buffer& buffer = graph_.buffers[kept];
    return !usage_[kept].is_rewritten() && (graph_.buffers[dropped].fate == Fate::Dead ||
                                            (buffer.fate == Fate::Dead && !buffer.is_input()));
  }

  void share(uint32_t kept, uint32_t dropped) {
    standin_[dropped] = kept;
    if (graph_.buffers[dropped].fate == Fate::Dead) return;
    std::swap(graph_.buffers[kept], graph_.buffers[dropped]);
  }

  bool forwards_copy(const Node& node) {
    if (!node.is_copy()) return false;
    const View& from = node.inputs[0];
    const View& to = node.outputs[0];
    if (!graph_.is_whole(from) || !graph_.is_whole(to) || !same_layout(from, to) ||
        !can_share(from.buffer, to.buffer)) {
      return false;
    }
    share(from.buffer, to.buffer);
    return true;
  }

  bool repeats_another(Node& node) {
    const auto [entry, is_new] = seen_.try_emplace(hash_of(node), graph_.nodes.size());
    if (is_new || !same_work(graph_.nodes[entry->second], node)) return false;
    const std::vector<View>& earlier = graph_.nodes[entry->second].outputs;
    for (size_t k = 0; k < earlier.size(); ++k) {
      if (earlier[k].is_tensor() && !can_share(earlier[k].buffer, node.outputs[k].buffer)) {
        if (earlier.size() == 1) node = copy_node(node.outputs[0], earlier[0], node.device);
        return false;
      }
    }
    for (size_t k = 0; k < earlier.size(); ++k) {
      if (earlier[k].is_tensor()) share(earlier[k].buffer, node.outputs[k].buffer);
    }
    return true;
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<uint32_t> standin_;
  std::unordered_map<uint64_t, size_t> seen_;
};

/// Higher derivatives multiply the same derivative of an activation by several things. With the
/// product apart, the costly factor is a repeated node.
void split_derivatives(Graph& graph) {
  const auto key_of = [](const Node& node) {
    const View& output = node.outputs[0];
    const bool splits = node.is<op::RawActivationDerivative>() && node.inputs[1].is_tensor() &&
                        !is_half(output.dtype()) && node.inputs[0].dtype() == output.dtype() &&
                        node.inputs[0].extents() == output.extents();
    return splits ? (int64_t{node.inputs[0].buffer} << 8) + node.attrs[0].as<int64_t>() : -1;
  };
  std::unordered_map<int64_t, int> counts;
  bool any = false;
  for (const Node& node : graph.nodes) {
    if (const int64_t key = key_of(node); key >= 0) any |= ++counts[key] > 1;
  }
  if (!any) return;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const int64_t key = key_of(node);
    if (key < 0 || counts[key] == 1) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const Layout& x = node.inputs[0].layout;
    const View factor =
        graph.temporary(dense_layout(x.shape, stride_order(x), x.dtype), node.device);
    Node product{&op::Mul::op, node.device, {node.inputs[1], factor}, node.outputs};
    node.inputs[1] = graph.number(graph.constant(1));
    node.outputs[0] = factor;
    graph.nodes.push_back(std::move(node));
    graph.nodes.push_back(std::move(product));
  }
}

/// A temporary that is filled with a number, and read only pointwise, needs a single element.
void shrink_fills(Graph& graph) {
  const std::vector<Usage> usage = usage_of(graph);
  std::vector<bool> shrinks(graph.buffers.size());
  for (const Node& node : graph.nodes) {
    for (const View& view : node.inputs) {
      if (!view.is_tensor() || !shrinks[view.buffer]) continue;
      const DType filled = graph.nodes[usage[view.buffer].producer].outputs[0].dtype();
      shrinks[view.buffer] = node.is_pointwise() && view.dtype() == filled;
    }
    if (!node.is_copy() || node.inputs[0].is_tensor()) continue;
    const uint32_t buffer = node.outputs[0].buffer;
    shrinks[buffer] = graph.buffers[buffer].fate == Fate::Dead && !usage[buffer].is_rewritten();
  }
  for (Node& node : graph.nodes) {
    for_each_tensor(node, [&](View& view, bool written) {
      if (!shrinks[view.buffer]) return;
      const ShapeRef shape = written ? ShapeRef() : ShapeRef(view.layout.shape);
      view.layout = Layout(shape, Shape(shape.size(), 0), view.dtype());
      graph.buffers[view.buffer].bytes = itemsize(view.dtype());
    });
  }
}

}  // namespace

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed;
  needed.reserve(graph.buffers.size());
  for (const Buffer& buffer : graph.buffers) needed.push_back(buffer.fate != Fate::Dead);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](const View& view) {
      return view.is_tensor() && needed[view.buffer];
    };
    if (!node->communicates() && std::ranges::none_of(node->outputs, is_needed)) {
      node->outputs.clear();
      continue;
    }
    for (const View& view : node->inputs) {
      if (view.is_tensor()) needed[view.buffer] = true;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

void simplify(Graph& graph) {
  split_derivatives(graph);
  Simplifier(graph).run();
  shrink_fills(graph);
}

}  // namespace sampan::graph
