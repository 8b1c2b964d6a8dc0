#include "autograd/node.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "autograd/views.h"
#include "core/spine.h"
#include "ops/rules.h"
#include "schema/creation.h"

namespace sampan::autograd {
namespace {

std::atomic<uint64_t> next_sequence = 0;

using Doomed = SmallVector<Ref<Node>, 16>;
/// While a node is being destroyed, the nodes still to be released.
constinit thread_local Doomed* doomed = nullptr;

}  // namespace

const int NodeMutex::kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++generation; });

Node::Node()
    : sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)),
      compiled(spine_state().recorder != nullptr) {
  if (anomaly_mode.load(std::memory_order_relaxed) != AnomalyMode::Off) origin = trace_origin();
}

Node::~Node() {
  // Letting each node release the next would take one stack frame per operation of the graph.
  Doomed own;
  Doomed*& current = doomed;
  Doomed& list = current != nullptr ? *current : own;
  for (Edge& edge : edges) {
    if (edge.node) list.push_back(std::move(edge.node));
  }
  if (own.empty()) return;
  const Scoped outermost(current, &own);
  while (!own.empty()) {
    const Ref<Node> next = std::move(own.back());
    own.pop_back();
  }
}

void Node::add_input(const Tensor& input, Edge edge) {
  // Taking a view's edge can make its node anew, after this one.
  if (edge.node && edge.node->sequence > sequence) sequence = next_sequence++;
  edges.emplace_back(std::move(edge));
  if (edges.back().node && input.dim() == 0 && input.device() == kCpu && inputs.size() < 32) {
    host_scalars |= 1U << inputs.size();
  }
  Backward::Input& entry = inputs.emplace_back();
  if (!input.defined()) return;
  entry.shape.append(input.shape());
  entry.dtype = input.dtype();
}

std::function<void()> Node::add_hook(std::shared_ptr<Hook> hook) {
  // The remover holds the hook weakly, so that a forgotten one keeps no graph alive.
  const std::weak_ptr<Hook> weak = hook;
  const std::lock_guard lock(mutex_);
  const auto first_retainer =
      std::find_if(hooks_.begin(), hooks_.end(), [](const auto& h) { return bool(h->retainer); });
  hooks_.insert(first_retainer, std::move(hook));
  has_hooks_ = true;
  return [weak] {
    if (const auto held = weak.lock()) held->removed = true;
  };
}

std::vector<std::shared_ptr<Node::Hook>> Node::all_hooks() {
  const std::lock_guard lock(mutex_);
  return hooks_;
}

std::vector<std::shared_ptr<Node::Hook>> Node::hooks() {
  std::vector<std::shared_ptr<Hook>> all;  // released after the lock
  const std::lock_guard lock(mutex_);
  all = hooks_;
  std::erase_if(hooks_, [](const auto& hook) { return hook->removed.load(); });
  return hooks_;
}

Grads Accumulator::backward(Tensors grads, Span<bool> /*needed*/) {
  add(std::move(grads[0]));
  return {};
}

void Accumulator::follow(const Tensor& owner) {
  const std::lock_guard lock(mutex_);
  layout_ = layout_like(owner, owner.dtype());
}

void Accumulator::add(Tensor grad) {
  sum(std::move(grad));
  if (!has_hooks()) return;
  for (const auto& hook : hooks()) {
    if (hook->follows_add) hook->run({});
  }
}

// By value, so that it can be the only owner.
void Accumulator::sum(Tensor grad) {  // NOLINT(performance-unnecessary-value-param)
  Tensor replaced;  // released after the lock, since that can run a binding's code
  const std::lock_guard lock(mutex_);
  SAMPAN_CHECK(grad.shape() == ShapeRef(layout_.shape), RuntimeError,
               "backward: a tensor has shape {} now, but had {} when it was used", layout_.shape,
               grad.shape());
  const bool recording = is_grad_enabled();
  if (grad_.defined() && recording) {
    replaced = std::exchange(grad_, grad_ + grad);
  } else if (grad_.defined()) {
    add_(grad_, grad);
  } else if (!recording && grad.dtype() == layout_.dtype && is_sole_owner(grad) &&
             same_steps(grad.layout(), layout_)) {
    grad_ = grad.alias({layout_.shape, layout_.strides, layout_.dtype, grad.offset()});
  } else {
    grad_ = copy_(_empty(layout_.shape, layout_.strides, layout_.dtype, grad.device()), grad);
  }
}

Tensor Accumulator::get() {
  const std::lock_guard lock(mutex_);
  return grad_;
}

void Accumulator::set(Tensor grad) {
  const std::lock_guard lock(mutex_);
  std::swap(grad_, grad);
}

void refuse_second_pass(const Node& node) {
  SAMPAN_FAIL(RuntimeError,
              "backward: this is the second time through the graph, and {} has freed its saved "
              "tensors; pass retain_graph=True the first time, or detach() what is carried over",
              node.name());
}

Edge edge_of(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  if (impl.base) refresh_view(tensor);
  if (impl.grad_fn) return {impl.grad_fn, impl.output_index};
  return impl.leaf_requires_grad ? Edge{impl.accumulator, 0} : Edge{};
}

void set_history(TensorImpl& tensor, Edge edge) {
  if (tensor.accumulator && tensor.grad_fn && tensor.grad_fn->has_hooks()) {
    // A retained gradient is that of the tensor's latest value.
    for (const auto& hook : tensor.grad_fn->hooks()) {
      if (hook->retainer != tensor.accumulator) continue;
      hook->removed = true;
      if (edge.node)
        edge.node->add_hook(std::make_shared<Node::Hook>(edge.output, nullptr, hook->retainer));
    }
  }
  tensor.grad_fn = std::move(edge.node);
  tensor.output_index = edge.output;
}

Tensor with_history(const Tensor& values, Edge edge) {
  Tensor tensor = values.alias(values.layout());
  set_history(tensor.impl(), std::move(edge));
  return tensor;
}

Accumulator& accumulator_of(const Tensor& tensor) {
  Ref<Accumulator>& accumulator = tensor.impl().accumulator;
  if (!accumulator) accumulator = Ref<Accumulator>::make(tensor);
  return *accumulator;
}

bool is_sole_owner(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const uint32_t owners = impl.base && impl.base->use_count() == 1 ? 2 : 1;
  return spine_state().transform == nullptr && !impl.wrapping && !impl.is_conj && !impl.is_neg &&
         impl.use_count() == 1 && impl.storage->use_count() == owners && !impl.is_number &&
         !impl.storage->is_exposed() && !tensor.requires_grad() && !tensor.is_meta() &&
         tensor.numel() * itemsize(tensor.dtype()) == impl.storage->nbytes() &&
         (impl.contiguous || is_dense(impl.layout));
}

}  // namespace sampan::autograd
