// Runs the tape backwards. Nothing here recurses over the graph.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <queue>
#include <utility>
#include <vector>

#include "autograd/node.h"
#include "core/backend.h"
#include "core/spine.h"
#include "ops/rules.h"
#include "sampan/compile.h"
#include "sampan/ops/reduction.h"

namespace sampan::autograd {
namespace {

constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

using Callbacks = std::vector<std::function<void()>>;
constinit thread_local Callbacks* callbacks = nullptr;

void accumulate(Tensor& sum, Tensor grad) {
  if (!sum.defined()) {
    sum = std::move(grad);
  } else if (!is_grad_enabled() && is_sole_owner(sum)) {
    add_(sum, grad);
  } else if (!is_grad_enabled() && is_sole_owner(grad)) {
    sum = add_(grad, sum);
  } else {
    sum = sum + grad;
  }
}

/// Sums away what the forward operation broadcast, and undoes its promotion.
Tensor conform(Tensor grad, const Node& node, size_t index) {
  const Backward::Input& input = node.inputs[index];
  if (grad.shape() != ShapeRef(input.shape)) {
    SAMPAN_CHECK(broadcasts_to(input.shape, grad.shape()), RuntimeError,
                 "backward: {} returned a gradient of shape {} for input {}, which has shape {}",
                 node.name(), grad.shape(), index, input.shape);
    grad = sum_to_size(grad, input.shape);
  }
  if (is_accelerator(grad.device()) && index < 32 && ((node.host_scalars >> index) & 1U) != 0) {
    grad = to(grad, kCpu);
  }
  return grad.dtype() == input.dtype ? std::move(grad) : to(grad, input.dtype);
}

/// One backward pass.
class Pass {
 public:
  /// With no `targets`, gradients go to every leaf; otherwise they are only captured at those.
  Pass(Span<Edge> roots, Span<Edge> targets) : targets_(targets), captured_(targets.size()) {
    uint64_t oldest = targets.empty() ? 0 : std::numeric_limits<uint64_t>::max();
    for (const Edge& target : targets) oldest = std::min(oldest, target.node->sequence);
    for (const Edge& root : roots) task_of(root.node);
    for (size_t i = 0; i < tasks_.size(); ++i) {
      compiled_ = compiled_ || (tasks_[i].node->compiled && !tasks_[i].node->edges.empty());
      tasks_[i].first_child = static_cast<uint32_t>(children_.size());
      for (const Edge& edge : tasks_[i].node->edges) {
        const bool relevant = edge.node && edge.node->sequence >= oldest;
        children_.push_back(relevant ? task_of(edge.node) : kNone);
      }
    }
    if (!targets.empty()) prune();
    for (const uint32_t child : children_) {
      if (child != kNone) ++tasks_[child].waiting;
    }
  }

  Tensors run(Span<Edge> roots, Span<Tensor> grads, bool retain) {
    std::optional<CompileScope> scope;
    if (compiled_) scope.emplace();
    for (size_t i = 0; i < roots.size(); ++i) deliver(task_of(roots[i].node), roots[i], grads[i]);
    for (uint32_t i = 0; i < tasks_.size(); ++i) {
      if (tasks_[i].waiting == 0 && tasks_[i].useful) schedule(i);
    }
    while (!ready_.empty()) {
      const uint32_t index = ready_.top().second;
      ready_.pop();
      Task& task = tasks_[index];
      if (traced_) {
        trace_step(*task.node, [&] { step(task, retain); });
      } else {
        step(task, retain);
      }
    }
    if (scope) scope->finish();
    return std::move(captured_);
  }

 private:
  struct Task {
    Ref<Node> node;
    SmallVector<Tensor, 1> grads = {};
    uint32_t first_child = 0;
    uint32_t waiting = 0;
    /// The first target at this node; `next_target_` links the rest.
    uint32_t target = kNone;
    /// Whether it is a target or leads to one.
    bool useful = true;
  };

  /// Finds or adds a node's task, through an open-addressed table that is at most half full.
  uint32_t task_of(const Ref<Node>& node) {
    if (tasks_.size() * 2 >= table_.size()) {
      table_.assign(std::max<size_t>(256, table_.size() * 4), kNone);
      tasks_.reserve(table_.size() / 2);
      for (uint32_t i = 0; i < tasks_.size(); ++i) slot_of(*tasks_[i].node) = i;
    }
    uint32_t& slot = slot_of(*node);
    if (slot == kNone) {
      slot = static_cast<uint32_t>(tasks_.size());
      tasks_.push_back({node});
    }
    return slot;
  }

  uint32_t& slot_of(const Node& node) {
    const size_t mask = table_.size() - 1;
    size_t at = (node.sequence * 0x9e3779b97f4a7c15U) >> std::countl_zero(mask);
    while (table_[at] != kNone && tasks_[table_[at]].node.get() != &node) at = (at + 1) & mask;
    return table_[at];
  }

  /// Cuts the edges that lead to no target.
  void prune() {
    next_target_.resize(targets_.size(), kNone);
    for (uint32_t i = 0; i < targets_.size() && !tasks_.empty(); ++i) {
      const uint32_t index = slot_of(*targets_[i].node);
      if (index != kNone) next_target_[i] = std::exchange(tasks_[index].target, i);
    }
    std::vector<std::pair<uint64_t, uint32_t>> order(tasks_.size());
    for (uint32_t i = 0; i < tasks_.size(); ++i) order[i] = {tasks_[i].node->sequence, i};
    std::sort(order.begin(), order.end());
    for (const auto& [sequence, index] : order) {
      Task& task = tasks_[index];
      task.useful = task.target != kNone;
      for (size_t i = 0; i < task.node->edges.size(); ++i) {
        uint32_t& child = children_[task.first_child + i];
        if (child != kNone && !tasks_[child].useful) child = kNone;
        task.useful = task.useful || child != kNone;
      }
    }
  }

  /// The latest operation goes first, which frees memory in the order that it was taken. Leaves
  /// go before all, so that their gradients are final as early as can be.
  void schedule(uint32_t index) {
    const Node& node = *tasks_[index].node;
    ready_.emplace(node.edges.empty() ? std::numeric_limits<uint64_t>::max() : node.sequence,
                   index);
  }

  void deliver(uint32_t index, const Edge& edge, Tensor grad) {
    auto& grads = tasks_[index].grads;
    if (grads.empty()) grads.resize(edge.node->output_count);
    accumulate(grads[edge.output], std::move(grad));
  }

  void run_hooks(Node& node, Tensors& grads) const {
    for (const auto& hook : node.hooks()) {
      Tensor& grad = grads[hook->output];
      if (!grad.defined() || hook->follows_add) continue;
      if (hook->retainer) {
        if (targets_.empty()) hook->retainer->add(grad);
      } else if (Tensor other = hook->run(grad); other.defined()) {
        SAMPAN_CHECK(other.shape() == grad.shape() && other.dtype() == grad.dtype(), RuntimeError,
                     "backward: a hook turned a {} gradient of shape {} into a {} one of shape {}",
                     grad.dtype(), grad.shape(), other.dtype(), other.shape());
        grad = std::move(other);
      }
    }
  }

  void step(Task& task, bool retain) {
    Node& node = *task.node;
    const Span<uint32_t> children(children_.data() + task.first_child, node.edges.size());
    SmallVector<bool, 8> needed;
    for (const uint32_t child : children) needed.push_back(child != kNone);

    Grads results;
    if (!task.grads.empty()) {
      Tensors grads;
      for (Tensor& grad : task.grads) grads.emplace_back(std::move(grad));
      if (node.has_hooks()) run_hooks(node, grads);
      for (uint32_t i = task.target; i != kNone; i = next_target_[i]) {
        captured_[i] = grads[targets_[i].output];
      }
      if (targets_.empty() || std::find(needed.begin(), needed.end(), true) != needed.end()) {
        results = node.backward(std::move(grads), needed);
        if (!retain) node.release();
      }
    }
    for (size_t i = 0; i < children.size(); ++i) {
      if (!needed[i]) continue;
      if (i < results.size() && results[i].defined()) {
        if (traced_) check_gradient(node, i, results[i]);
        deliver(children[i], node.edges[i], conform(std::move(results[i]), node, i));
      }
      if (--tasks_[children[i]].waiting == 0) schedule(children[i]);
    }
  }

  Span<Edge> targets_;
  Tensors captured_;
  bool compiled_ = false;
  bool traced_ = anomaly_mode != AnomalyMode::Off;
  std::vector<uint32_t> next_target_;
  std::vector<Task> tasks_;
  /// For each edge of each task, the task that it leads to.
  std::vector<uint32_t> children_;
  std::vector<uint32_t> table_;
  std::priority_queue<std::pair<uint64_t, uint32_t>> ready_;
};

Tensors differentiate(std::string_view caller, Span<Tensor> outputs, Span<Tensor> grad_outputs,
                      Span<Tensor> inputs, const GradOptions& options) {
  const auto edges_of = [&](Span<Tensor> tensors, std::string_view role) {
    SmallVector<Edge, 4> edges;
    for (const Tensor& tensor : tensors) {
      SAMPAN_CHECK(tensor.defined() && edges.emplace_back(edge_of(tensor)).node, RuntimeError,
                   "{}: {} {} does not require grad and has no grad_fn", caller, role,
                   &tensor - tensors.data());
    }
    return edges;
  };
  const auto roots = edges_of(outputs, "output");
  const auto targets = edges_of(inputs, "input");
  SAMPAN_CHECK(grad_outputs.empty() || grad_outputs.size() == outputs.size(), RuntimeError,
               "{}: got {} outputs but {} gradients", caller, outputs.size(), grad_outputs.size());

  const GradMode mode(options.create_graph);
  // A derivative runs in the dtypes that the forward pass chose.
  const Scoped<std::optional<DType>> no_autocast(spine_state().autocast, std::nullopt);
  Tensors grads;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (grad_outputs.empty() || !grad_outputs[i].defined()) {
      SAMPAN_CHECK(output.numel() == 1, RuntimeError,
                   "{}: a gradient is implied only for scalar outputs, but output {} has shape {}",
                   caller, i, output.shape());
      SAMPAN_CHECK(!is_complex(output.dtype()), RuntimeError,
                   "{}: a gradient is implied only for real outputs, but output {} is {}", caller,
                   i, output.dtype());
      grads.push_back(ones_like(output));
    } else {
      SAMPAN_CHECK(grad_outputs[i].shape() == output.shape(), RuntimeError,
                   "{}: output {} has shape {}, but its gradient has shape {}", caller, i,
                   output.shape(), grad_outputs[i].shape());
      grads.push_back(to(grad_outputs[i], output.dtype()));
    }
  }
  return Pass(roots, targets)
      .run(roots, grads, options.retain_graph.value_or(options.create_graph));
}

}  // namespace

bool is_in_backward() { return callbacks != nullptr; }

void after_backward(std::function<void()> f) {
  SAMPAN_CHECK(callbacks != nullptr, RuntimeError, "no backward pass is running");
  callbacks->push_back(std::move(f));
}

}  // namespace sampan::autograd

namespace sampan {

void backward(Span<Tensor> outputs, Span<Tensor> grad_outputs, Span<Tensor> inputs,
              const GradOptions& options) {
  SAMPAN_CHECK(spine_state().transform == nullptr, RuntimeError,
               "backward: cannot accumulate gradients inside a function transform; use func.grad");
  autograd::Callbacks own;
  const Scoped outermost(autograd::callbacks, autograd::callbacks ? autograd::callbacks : &own);
  Tensors grads = autograd::differentiate("backward", outputs, grad_outputs, inputs, options);
  const GradMode mode(options.create_graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto same = [&](const Tensor& other) { return other.is(inputs[i]); };
    if (!grads[i].defined() || std::any_of(inputs.begin(), inputs.begin() + i, same)) continue;
    autograd::accumulator_of(inputs[i]).add(std::move(grads[i]));
  }
  for (const auto& callback : std::exchange(own, {})) callback();
}

Tensors grad(Span<Tensor> outputs, Span<Tensor> inputs, Span<Tensor> grad_outputs,
             const GradOptions& options) {
  SAMPAN_CHECK(!inputs.empty(), RuntimeError, "grad: there are no inputs to differentiate by");
  Tensors grads = autograd::differentiate("grad", outputs, grad_outputs, inputs, options);
  for (size_t i = 0; i < grads.size(); ++i) {
    if (grads[i].defined() && (grads[i].is_conj() || grads[i].is_neg())) grads[i] = clone(grads[i]);
    SAMPAN_CHECK(grads[i].defined() || options.allow_unused, RuntimeError,
                 "grad: input {} appears to not have been used in the graph; pass "
                 "allow_unused=True to get None for it",
                 i);
  }
  return grads;
}

}  // namespace sampan
