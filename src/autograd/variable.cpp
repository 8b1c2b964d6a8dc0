// A tensor's own autograd state.
#include <utility>

#include "autograd/node.h"
#include "core/check.h"
#include "core/spine.h"

namespace sampan {

using autograd::accumulator_of;
using autograd::Edge;
using autograd::edge_of;
using autograd::Node;

bool is_grad_enabled() { return spine_state().grad_enabled; }
void set_grad_enabled(bool enabled) { spine_state().grad_enabled = enabled; }

bool is_leaf(const Tensor& tensor) {
  return tensor.impl().leaf_requires_grad || !tensor.requires_grad();
}

Tensor set_requires_grad(Tensor tensor, bool requires_grad) {
  if (!is_leaf(tensor)) {
    SAMPAN_CHECK(requires_grad, RuntimeError,
                 "requires_grad_: only a leaf can stop requiring grad; use detach() instead");
    return tensor;
  }
  if (requires_grad && !tensor.impl().leaf_requires_grad) {
    SAMPAN_CHECK(!tensor.impl().wrapping, RuntimeError,
                 "requires_grad_: cannot make a leaf inside a function transform; use func.grad");
    SAMPAN_CHECK(is_inexact(tensor.dtype()), RuntimeError,
                 "requires_grad_: only floating-point tensors can require grad, not {}",
                 tensor.dtype());
    accumulator_of(tensor);
    tensor.impl().base = {};  // its history starts here
    tensor.impl().untracked = false;
  }
  tensor.impl().leaf_requires_grad = requires_grad;
  return tensor;
}

void detach_(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  autograd::set_history(impl, {});
  impl.leaf_requires_grad = false;
  impl.base = {};
  impl.untracked = false;
}

Tensor get_grad(const Tensor& tensor) {
  const auto& accumulator = tensor.impl().accumulator;
  return accumulator ? accumulator->get() : Tensor();
}

void set_grad(const Tensor& tensor, const Tensor& grad) {
  if (grad.defined()) {
    SAMPAN_CHECK(!grad.is(tensor), RuntimeError, "grad: a tensor cannot be its own gradient");
    SAMPAN_CHECK(grad.shape() == tensor.shape() && grad.dtype() == tensor.dtype() &&
                     grad.device() == tensor.device(),
                 RuntimeError,
                 "grad: a {} tensor of shape {} on {} cannot take a {} gradient of shape {} on {}",
                 tensor.dtype(), tensor.shape(), tensor.device(), grad.dtype(), grad.shape(),
                 grad.device());
  }
  if (grad.defined() || tensor.impl().accumulator) accumulator_of(tensor).set(grad);
}

void retain_grad(const Tensor& tensor) {
  const Edge edge = edge_of(tensor);
  SAMPAN_CHECK(edge.node, RuntimeError, "retain_grad: the tensor does not require grad");
  if (is_leaf(tensor)) return;
  accumulator_of(tensor);
  for (const auto& hook : edge.node->hooks()) {
    if (hook->retainer == tensor.impl().accumulator) return;
  }
  edge.node->add_hook(
      std::make_shared<Node::Hook>(edge.output, nullptr, tensor.impl().accumulator));
}

void set_data(const Tensor& tensor, const Tensor& data) {
  SAMPAN_CHECK(!tensor.requires_grad() || is_inexact(data.dtype()), RuntimeError,
               "data: a tensor that requires grad cannot take {} data", data.dtype());
  SAMPAN_CHECK(
      is_leaf(tensor) || (data.shape() == tensor.shape() && data.dtype() == tensor.dtype()),
      RuntimeError, "data: a {} result of shape {} cannot take {} data of shape {}", tensor.dtype(),
      tensor.shape(), data.dtype(), data.shape());
  SAMPAN_CHECK(!tensor.impl().wrapping && !data.impl().wrapping, RuntimeError,
               "data: cannot be assigned inside a function transform");
  if (tensor.is(data)) return;
  edge_of(tensor);  // a view keeps the history that it has now
  TensorImpl& impl = tensor.impl();
  if (impl.storage != data.storage()) {
    const uint64_t version = tensor.version().get();
    impl.version = Ref<TensorImpl::Version>::make();
    impl.version->counter.set(version);
  }
  impl.storage = data.storage();
  impl.layout = data.layout();
  impl.device = data.device();
  impl.is_conj = data.is_conj();
  impl.is_neg = data.is_neg();
  impl.base = {};
  impl.untracked = false;
  impl.refresh();
  if (impl.accumulator) impl.accumulator->follow(tensor);
}

std::function<void()> register_hook(const Tensor& tensor, GradHook hook) {
  const Edge edge = edge_of(tensor);
  SAMPAN_CHECK(edge.node, RuntimeError, "register_hook: the tensor does not require grad");
  return edge.node->add_hook(
      std::make_shared<Node::Hook>(edge.output, std::move(hook), Ref<autograd::Accumulator>()));
}

}  // namespace sampan
