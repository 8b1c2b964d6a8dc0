// Fuses pointwise nodes into loops. A node's positions are counted in the order that its output
// lies in memory, so that operations on either side of a reshape still fuse.
#include <algorithm>
#include <unordered_map>

#include "core/geometry.h"
#include "graph/clusters.h"
#include "graph/passes.h"

namespace sampan::graph {
namespace {

/// Which element of a buffer each position is, in as few dimensions as can be, innermost first.
struct Walk {
  uint32_t buffer;
  DType dtype;
  int64_t offset;
  Ints extents = {};
  Ints steps = {};

  friend bool operator==(const Walk&, const Walk&) = default;

  struct Hash {
    size_t operator()(const Walk& walk) const {
      return walk.buffer * 0x9e3779b97f4a7c15U + walk.offset * 31 + walk.extents.size();
    }
  };

  /// The eager kernels are better at these.
  bool is_transposed() const {
    return !steps.empty() && steps[0] > 1 && std::count(steps.begin(), steps.end(), 1) > 0;
  }
};

Walk walk_of(const View& view, const View& output, IntRef order) {
  Walk walk{view.buffer, view.dtype(), view.layout.offset.value()};
  const auto missing = static_cast<int64_t>(output.rank() - view.rank());
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t extent = output.extents()[order[i]];
    const int64_t own = order[i] - missing;
    if (extent == 1) continue;
    const int64_t step = own < 0 || view.extents()[own] == 1 ? 0 : view.steps()[own];
    if (!walk.steps.empty() && step == walk.steps.back() * walk.extents.back()) {
      walk.extents.back() *= extent;
    } else {
      walk.extents.push_back(extent);
      walk.steps.push_back(step);
    }
  }
  return walk;
}

struct Domain {
  Device device;
  uint32_t operations;
  /// The positions at which some operand starts its next dimension; the last is their count.
  Ints cuts;

  bool absorb(const Domain& other) {
    if (device != other.device || cuts.back() != other.cuts.back() ||
        operations + other.operations > loop_compiler(device).capacity) {
      return false;
    }
    Ints joined = cuts;
    for (const int64_t cut : other.cuts) add_cut(joined, cut);
    for (size_t i = 1; i < joined.size(); ++i) {
      if (joined[i] % joined[i - 1] != 0) return false;
    }
    cuts = std::move(joined);
    operations += other.operations;
    return true;
  }

  static void add_cut(Ints& cuts, int64_t cut) {
    const auto* place = std::lower_bound(cuts.begin(), cuts.end(), cut);
    if (place == cuts.end() || *place != cut) cuts.insert(place - cuts.begin(), cut);
  }
};

/// The dtype that the eager kernel computes in, unless that depends on a number's value.
std::optional<DType> compute_type(const Node& node) {
  const DType result = node.outputs[0].dtype();
  if (is_floating(result)) return compute_dtype(result);
  // Dtypes are declared in order of width.
  DType narrowest = DType::Float64;
  DType widest = result;
  DType number = DType::Bool;
  for (const View& view : node.inputs) {
    if (view.is_tensor()) narrowest = std::min(narrowest, view.dtype());
    DType& most = view.is_tensor() ? widest : number;
    most = std::max(most, view.dtype());
  }
  if (is_floating(widest)) {
    return narrowest == widest && !is_half(widest) ? std::optional(widest) : std::nullopt;
  }
  if (number > widest) return std::nullopt;
  return widest <= DType::UInt8 || widest == DType::Int64 ? widest : DType::Int32;
}

class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), usage_(usage_of(graph)), patterns_(graph.nodes.size()) {
    ids_.reserve(2 * graph.nodes.size());
  }

  void run() {
    Clusters<Domain> clusters(graph_.buffers.size());
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      std::optional<Domain> domain = domain_of(graph_.nodes[i], patterns_[i]);
      if (!domain) patterns_[i].clear();
      clusters.add(graph_.nodes[i], std::move(domain), patterns_[i]);
    }
    values_.resize(walks_.size(), kNone);
    inner_reads_.resize(graph_.buffers.size());
    std::vector<Node> nodes;
    for (const auto& [domain, members, followers] : clusters.finish()) {
      Node& first = graph_.nodes[members[0]];
      const bool alone = !domain || (members.size() == 1 && first.is_copy());
      nodes.push_back(alone ? std::move(first) : fuse(*domain, members));
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  std::optional<Domain> domain_of(const Node& node, SmallVector<uint32_t, 4>& patterns) {
    if (!node.is_pointwise() || node.outputs.size() != 1) return std::nullopt;
    const View& output = node.outputs[0];
    const auto plain = [&](const View& view) {
      return view.defined() && view.dtype() <= DType::Float64 && !view.conj && !view.neg &&
             view.rank() <= output.rank();
    };
    if (!plain(output) || !std::all_of(node.inputs.begin(), node.inputs.end(), plain) ||
        output.count() == 0 || !is_disjoint(output.layout)) {
      return std::nullopt;
    }
    if (!node.is_copy() && (!loop_compiler(node.device).accepts(*node.op) || !compute_type(node))) {
      return std::nullopt;
    }
    const Ints order = stride_order(output.layout);
    Domain domain{node.device, 1, {output.count()}};
    bool transposed = false;
    for_each_tensor(node, [&](const View& view, bool) {
      const auto [entry, is_new] = ids_.try_emplace(walk_of(view, output, order), walks_.size());
      if (is_new) walks_.push_back(&entry->first);
      patterns.push_back(entry->second);
      transposed = transposed || entry->first.is_transposed();
      int64_t cut = 1;
      for (const int64_t extent : entry->first.extents) Domain::add_cut(domain.cuts, cut *= extent);
    });
    return transposed ? std::nullopt : std::optional(domain);
  }

  static View view_of(const Walk& walk, IntRef cuts) {
    View view{.buffer = walk.buffer, .layout = {{}, {}, walk.dtype, walk.offset}};
    size_t dim = 0;
    int64_t start = 1;
    int64_t position = 1;
    for (const int64_t cut : cuts) {
      if (dim < walk.extents.size() && position == start * walk.extents[dim]) {
        start = position;
        ++dim;
      }
      view.layout.shape.insert(0, cut / position);
      view.layout.strides.insert(0, walk.steps.empty() ? 1 : walk.steps[dim] * (position / start));
      position = cut;
    }
    return view;
  }

  Node fuse(const Domain& domain, Span<uint32_t> members) {
    using Kind = Loop::Value::Kind;
    Node fused{.device = domain.device, .loop = std::make_shared<FusedLoop>()};
    Loop& loop = fused.loop->program;
    const auto add = [&](Loop::Value value) {
      loop.values.push_back(std::move(value));
      return static_cast<uint32_t>(loop.values.size() - 1);
    };
    SmallVector<std::pair<uint32_t, uint32_t>, 8> numbers;
    const auto number = [&](uint32_t index) {
      for (const auto& [known, value] : Span<std::pair<uint32_t, uint32_t>>(numbers)) {
        if (known == index) return value;
      }
      return numbers.emplace_back(index, add({Kind::Number, graph_.numbers[index].dtype(), index}))
          .second;
    };

    SmallVector<uint32_t, 8> touched;
    SmallVector<uint32_t, 8> written;
    for (const uint32_t member : members) {
      const Node& node = graph_.nodes[member];
      const uint32_t* pattern = patterns_[member].data();
      Loop::Value value{node.is_copy() ? Kind::Convert : Kind::Apply, node.outputs[0].dtype()};
      for (const View& view : node.inputs) {
        if (!view.is_tensor()) {
          value.operands.push_back(number(view.number));
          continue;
        }
        uint32_t& known = values_[*pattern];
        if (known == kNone) {
          known = add({Kind::Load, view.dtype(), static_cast<uint32_t>(fused.inputs.size())});
          fused.inputs.push_back(view_of(*walks_[*pattern], domain.cuts));
          touched.push_back(*pattern);
        }
        ++inner_reads_[view.buffer];
        value.operands.push_back(known);
        ++pattern;
      }
      if (!node.is_copy()) describe_operation(node, value, number);
      const uint32_t before = values_[*pattern];
      if (before == kNone || loop.values[before].kind == Kind::Load) written.push_back(*pattern);
      values_[*pattern] = add(std::move(value));
    }

    for (const View& view : fused.inputs) loop.arrays.push_back({view.dtype(), 0});
    for (const uint32_t pattern : written) {
      const Walk& walk = *walks_[pattern];
      const bool seen = graph_.buffers[walk.buffer].fate != Fate::Dead ||
                        inner_reads_[walk.buffer] < usage_[walk.buffer].reads;
      if (!seen) continue;
      fused.outputs.push_back(view_of(walk, domain.cuts));
      loop.arrays.push_back({walk.dtype, 0, values_[pattern]});
    }
    touched.append(written);
    for (const uint32_t pattern : touched) {
      values_[pattern] = kNone;
      inner_reads_[walks_[pattern]->buffer] = 0;
    }
    return fused;
  }

  template <class Number>
  void describe_operation(const Node& node, Loop::Value& value, const Number& number) {
    value.op = node.op;
    value.compute = *compute_type(node);
    value.attrs = node.attrs;
    for (size_t i = 0; i < node.attrs.size(); ++i) {
      uint32_t index = node.attr_number(i);
      node.attrs[i].visit([&]<class T>(const T& fixed) {
        if constexpr (std::is_same_v<T, Scalar>) {
          if (index == kNone) index = graph_.constant(fixed);
        }
      });
      value.attr_values.push_back(index == kNone ? kNone : number(index));
    }
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  /// By node.
  std::vector<SmallVector<uint32_t, 4>> patterns_;
  std::unordered_map<Walk, uint32_t, Walk::Hash> ids_;
  /// By pattern: the walk, and its value in the loop that is being built.
  std::vector<const Walk*> walks_;
  std::vector<uint32_t> values_;
  /// By buffer, for that loop.
  std::vector<uint32_t> inner_reads_;
};

}  // namespace

void fuse_loops(Graph& graph) { Fuser(graph).run(); }

}  // namespace sampan::graph
