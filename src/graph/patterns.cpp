#include <utility>

#include "core/fused.h"
#include "core/geometry.h"
#include "graph/passes.h"
#include "schema/arithmetic.h"
#include "schema/attention.h"
#include "schema/fused.h"
#include "schema/matrix.h"
#include "schema/norm.h"
#include "schema/reduction.h"
#include "schema/softmax.h"
#include "schema/unary.h"

namespace sampan::graph {
namespace {

bool is_wide_float(const View& view) {
  return view.dtype() == DType::Float32 || view.dtype() == DType::Float64;
}

bool is_contiguous(const View& view) {
  return view.is_tensor() && same_steps(view.layout, Layout(view.layout.shape, view.dtype()));
}

bool is_last_dim(int64_t dim, const View& view) {
  return dim == -1 || dim + 1 == static_cast<int64_t>(view.rank());
}

/// Each rule looks back from one node, and may put others in its place. What they no longer read
/// is left for remove_dead_nodes().
class Matcher {
 public:
  explicit Matcher(Graph& graph)
      : graph_(graph),
        usage_(usage_of(graph)),
        moved_(graph.nodes.size()),
        read_(graph.buffers.size()) {}

  bool early_rules(const Node& node) {
    return add_to_product(node) || attention(node) || rms_norm(node) || fold_batch_norm(node);
  }
  bool late_rules(const Node& node) { return residual_norm(node); }

  void run(bool (Matcher::*rules)(const Node&)) {
    std::vector<Node>& old = graph_.nodes;
    nodes_.reserve(old.size());
    for (index_ = 0; index_ < old.size(); ++index_) {
      const Node& node = old[index_];
      if (node.communicates()) fence_ = index_;
      const bool replaced = is_candidate(node) && (this->*rules)(node);
      for (const View& view : node.inputs) {
        if (view.is_tensor()) read_[view.buffer] = true;
      }
      if (!replaced) nodes_.push_back(std::move(old[index_]));
      moved_[index_] = static_cast<uint32_t>(nodes_.size() - 1);
    }
    old = std::move(nodes_);
  }

 private:
  /// It makes a new buffer, and all of its tensors are plain and of one wide floating dtype.
  bool is_candidate(const Node& node) const {
    const View& output = node.outputs[0];
    if (!output.is_tensor() || !is_wide_float(output)) return false;
    bool uniform = usage_[output.buffer].producer == index_;
    for_each_tensor(node, [&](const View& view, bool) {
      uniform = uniform && view.dtype() == output.dtype() && !view.neg && view.count() > 0;
    });
    return uniform;
  }

  /// The node of this operation whose result is `view`, if nothing else reads that, and the node
  /// would give the same if it ran here.
  template <class Args>
  const Node* source(const View& view) const {
    const bool is_private = view.is_tensor() && graph_.buffers[view.buffer].fate == Fate::Dead &&
                            usage_[view.buffer].reads == 1;
    return is_private ? movable_source<Args>(view) : nullptr;
  }

  /// The same, whoever else reads it.
  template <class Args>
  const Node* movable_source(const View& view) const {
    const Usage& use = usage_[view.buffer];
    if (use.producer == kNone || use.producer < fence_ || use.is_rewritten()) return nullptr;
    const Node& node = nodes_[moved_[use.producer]];
    if (!node.is<Args>() || !(node.outputs[0] == view)) return nullptr;
    for (const View& input : node.inputs) {
      if (!input.is_tensor()) continue;
      const bool known = input.buffer < usage_.size();
      if (!known || usage_[input.buffer].rewriter < index_ || input.dtype() != view.dtype()) {
        return nullptr;
      }
    }
    return &node;
  }

  static bool is_plain_add(const Node& node) {
    return node.attr_number(0) == kNone && node.attrs[0].as<int64_t>() == 1;
  }

  /// The rules make only calls that a kernel accepts: not empty, and of a wide floating dtype.
  static bool has_kernel(const Op& op, Device device) {
    return op.kernels[static_cast<size_t>(device.type)].run != nullptr;
  }

  /// Appends a pointwise node whose output is like `like`.
  template <class Args>
  View emit(const View& like, Device device, std::vector<View> inputs, Attrs attrs = {}) {
    const View output = graph_.temporary(
        dense_layout(like.layout.shape, stride_order(like.layout), like.dtype()), device);
    nodes_.push_back({&Args::op, device, std::move(inputs), {output}, std::move(attrs)});
    return output;
  }

  /// a @ b + c starts the product's sums from c.
  bool add_to_product(const Node& node) {
    if (!node.is<op::Add>() || !is_plain_add(node) || !is_contiguous(node.outputs[0])) return false;
    for (size_t side = 0; side < 2; ++side) {
      const Node* product = source<op::RawMatmul>(node.inputs[side]);
      const View& addend = node.inputs[1 - side];
      // A transposed left operand makes a sum over rows, which a band takes only without an addend.
      if (product == nullptr || product->attrs[0].as<bool>() || product->inputs[2].defined() ||
          !addend.is_tensor() || product->outputs[0].extents() != node.outputs[0].extents() ||
          (addend.rank() > 0 && addend.steps().back() > 1)) {
        continue;
      }
      Node fused = *product;
      fused.inputs[2] = addend;
      fused.outputs = node.outputs;
      nodes_.push_back(std::move(fused));
      return true;
    }
    return false;
  }

  static bool is_plain_product(const Node& node) {
    const IntRef batch = node.outputs[0].extents().drop_last(2);
    return !node.inputs[2].defined() && !node.attrs[0].as<bool>() &&
           node.inputs[0].extents().drop_last(2) == batch &&
           node.inputs[1].extents().drop_last(2) == batch;
  }

  static View transposed_if(bool condition, View view) {
    const size_t last = view.rank() - 1;
    if (!condition) return view;
    std::swap(view.layout.shape[last], view.layout.shape[last - 1]);
    std::swap(view.layout.strides[last], view.layout.strides[last - 1]);
    return view;
  }

  /// softmax(q @ k.mT * scale) @ v. With a mask it is left to a band, since the fused operation
  /// gives zeros for a row that is wholly hidden, where this gives NaN.
  bool attention(const Node& node) {
    if (!node.is<op::RawMatmul>() || !is_plain_product(node) ||
        !has_kernel(op::RawAttention::op, node.device)) {
      return false;
    }
    const Node* softmax = source<op::RawSoftmax>(node.inputs[0]);
    if (softmax == nullptr || softmax->attrs[1].as<bool>() ||
        !is_last_dim(softmax->attrs[0].as<int64_t>(), node.inputs[0])) {
      return false;
    }
    const Node* scaling = source<op::Mul>(softmax->inputs[0]);
    if (scaling == nullptr) scaling = source<op::TrueDivide>(softmax->inputs[0]);
    if (scaling != nullptr && scaling->inputs[1].is_tensor()) return false;
    const Node* scores = source<op::RawMatmul>((scaling != nullptr ? scaling : softmax)->inputs[0]);
    if (scores == nullptr || !is_plain_product(*scores) || scores->inputs[0].count() == 0) {
      return false;
    }

    View query = scores->inputs[0];
    const View key = transposed_if(!scores->attrs[1].as<bool>(), scores->inputs[1]);
    if (scaling != nullptr) {
      Node scaled = *scaling;
      scaled.inputs[0] = query;
      scaled.outputs[0] = query =
          graph_.temporary({query.layout.shape, query.dtype()}, node.device);
      nodes_.push_back(std::move(scaled));
    }
    Shape statistics = query.layout.shape;
    statistics.back() = std::exchange(statistics[query.rank() - 2], 2);
    nodes_.push_back({&op::RawAttention::op,
                      node.device,
                      {query, key, transposed_if(node.attrs[1].as<bool>(), node.inputs[1]), {}},
                      {node.outputs[0], graph_.temporary({statistics, query.dtype()}, node.device)},
                      {false, 1.0}});
    return true;
  }

  /// x * rsqrt(mean(x * x, -1, keepdim) + eps).
  bool rms_norm(const Node& node) {
    if (!node.is<op::Mul>() || !has_kernel(op::RawRowNorm::op, node.device)) return false;
    const View& x = node.inputs[0];
    const Node* root = source<op::Rsqrt>(node.inputs[1]);
    const Node* shift = root != nullptr ? source<op::Add>(root->inputs[0]) : nullptr;
    if (shift == nullptr || !is_plain_add(*shift) || shift->inputs[1].is_tensor()) return false;
    const Node* mean = source<op::Mean>(shift->inputs[0]);
    const Node* square = mean != nullptr ? source<op::Mul>(mean->inputs[0]) : nullptr;
    if (square == nullptr || !(square->inputs[0] == x) || !(square->inputs[1] == x) ||
        x.rank() == 0 || !is_contiguous(x) || !is_contiguous(node.outputs[0])) {
      return false;
    }
    const auto dims = mean->attrs[0].as<IntRef>();
    if (dims.size() != 1 || !is_last_dim(dims[0], x) || !mean->attrs[1].as<bool>()) return false;
    const uint32_t eps = shift->inputs[1].number;
    const View rstd = graph_.temporary({mean->outputs[0].layout.shape, x.dtype()}, node.device);
    nodes_.push_back({&op::RawRowNorm::op,
                      node.device,
                      {x, {}, {}},
                      {node.outputs[0], {}, rstd},
                      {1, graph_.numbers[eps], false},
                      {kNone, eps}});
    return true;
  }

  /// A norm of x + bias + residual, where bias is optional.
  bool residual_norm(const Node& node) {
    if (!node.is<op::RawRowNorm>() || node.attrs[0].as<int64_t>() != 1 ||
        read_[node.inputs[0].buffer] || !has_kernel(op::RawResidualNorm::op, node.device)) {
      return false;
    }
    const View& sum = node.inputs[0];
    // The fused kernel reads its weights before it has written the sum.
    if (node.inputs[1].buffer == sum.buffer || node.inputs[2].buffer == sum.buffer) return false;
    const auto is_like_sum = [&](const View& view) {
      return is_contiguous(view) && view.extents() == sum.extents();
    };
    const Node* add = movable_source<op::Add>(sum);
    if (add == nullptr || !is_plain_add(*add) || !is_like_sum(sum) ||
        !is_like_sum(add->inputs[0]) || !is_like_sum(add->inputs[1])) {
      return false;
    }
    std::vector<View> inputs = {add->inputs[0], {}, add->inputs[1], node.inputs[1],
                                node.inputs[2], {}};
    const Node* first = source<op::Add>(inputs[0]);
    if (first != nullptr && is_plain_add(*first) && is_like_sum(first->inputs[0]) &&
        first->inputs[1].extents() == sum.extents().last(1)) {
      inputs[0] = first->inputs[0];
      inputs[1] = first->inputs[1];
    }
    const bool centered = node.attrs[2].as<bool>();
    const bool is_seen =
        graph_.buffers[sum.buffer].fate != Fate::Dead || usage_[sum.buffer].reads > 1;
    const Layout per_row(ShapeRef(sum.layout.shape).drop_last(1), sum.dtype());
    const auto statistic = [&](const View& view) {
      return view.is_tensor() ? View{.buffer = view.buffer, .layout = per_row} : View{};
    };
    nodes_[moved_[usage_[sum.buffer].producer]].outputs[0] =
        graph_.temporary(sum.layout, node.device);
    nodes_.push_back({&op::RawResidualNorm::op,
                      node.device,
                      std::move(inputs),
                      {node.outputs[0],
                       is_seen ? sum : View{},
                       statistic(node.outputs[1]),
                       centered ? graph_.temporary(per_row, node.device) : View{},
                       statistic(node.outputs[2]),
                       {}},
                      {0.0, 1.0, 1.0, static_cast<int64_t>(centered ? Norm::Layer : Norm::Rms),
                       node.attrs[1], is_seen, 0.0, false, 0.0, 0.0},
                      {kNone, kNone, kNone, kNone, node.attr_number(1)}});
    return true;
  }

  /// With fixed statistics, batch norm is a scale and a shift that the next loop can apply. Folding
  /// them into a convolution's weights would not save that loop, and would keep a second copy.
  bool fold_batch_norm(const Node& node) {
    if (!node.is<op::RawFrozenBatchNorm>()) return false;
    const View& y = node.outputs[0];
    const uint32_t reader = usage_[y.buffer].last_reader;
    if (reader == kNone || !graph_.nodes[reader].is_pointwise()) return false;
    const auto by_channel = [&](View view) {
      view.layout.shape.resize(y.rank() - 1, 1);
      view.layout.strides.resize(y.rank() - 1, 1);
      return view;
    };
    const View& weight = node.inputs[1];
    const View& bias = node.inputs[2];
    const View& variance = node.inputs[4];
    const Device device = node.device;
    View scale =
        emit<op::Add>(variance, device, {variance, graph_.number(node.attr_number(0))}, {1});
    scale = emit<op::Rsqrt>(scale, device, {scale});
    if (weight.defined()) scale = emit<op::Mul>(scale, device, {scale, weight});
    View result = emit<op::Sub>(y, device, {node.inputs[0], by_channel(node.inputs[3])}, {1});
    result = emit<op::Mul>(y, device, {result, by_channel(scale)});
    if (bias.defined()) emit<op::Add>(y, device, {result, by_channel(bias)}, {1});
    nodes_.back().outputs[0] = y;
    return true;
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<Node> nodes_;
  /// For each old node, the new one that gives its result.
  std::vector<uint32_t> moved_;
  /// By buffer: whether a node before the present one reads it.
  std::vector<bool> read_;
  uint32_t index_ = 0;
  /// The latest node that communicates.
  uint32_t fence_ = 0;
};

}  // namespace

void match_patterns(Graph& graph) { Matcher(graph).run(&Matcher::early_rules); }

void fuse_residual_norms(Graph& graph) { Matcher(graph).run(&Matcher::late_rules); }

}  // namespace sampan::graph
