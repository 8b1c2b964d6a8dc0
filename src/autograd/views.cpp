#include "autograd/views.h"

#include <algorithm>
#include <utility>

#include "ops/rules.h"
#include "ops/window.h"

namespace sampan::autograd {
namespace {

class ViewNode final : public Node {
 public:
  ViewNode(const Tensor& view, const Tensor& base) : at_(view, base) {
    add_input(base, edge_of(base));
  }

  std::string name() const override { return "AsStridedBackward0"; }

  Grads backward(Tensors grads, Span<bool> /*needed*/) override { return {at_.spread(grads[0])}; }

 private:
  Placement at_;
};

/// A write into part of a tensor. Its inputs are the tensor before, and what was written.
class PartWriteNode final : public Node {
 public:
  PartWriteNode(const Tensor& view, const Tensor& base) : at_(view, base) {}

  std::string name() const override { return "CopySlices"; }

  Grads backward(Tensors grads, Span<bool> needed) override {
    const Tensor written = at_.read(grads[0]);
    if (!needed[0]) return {Tensor(), written};
    return {at_.replace(grads[0], broadcast_zeros(written, written.shape())), written};
  }

 private:
  Placement at_;
};

/// A write over a whole tensor, with the same inputs.
class WriteNode final : public Node {
 public:
  explicit WriteNode(bool updates) : updates_(updates) {}

  std::string name() const override {
    // Named after the operation, unless that would walk down a chain of writes.
    const Node* source = edges[1].node.get();
    return updates_ && dynamic_cast<const WriteNode*>(source) == nullptr ? source->name()
                                                                         : "CopyBackwards";
  }

  Grads backward(Tensors grads, Span<bool> needed) override {
    Grads result(2);
    if (needed[0]) result[0] = broadcast_zeros(grads[0], inputs[0].shape);
    result[1] = std::move(grads[0]);
    return result;
  }

 private:
  bool updates_;
};

/// Null for a view whose base has since been given other memory.
Tensor base_of(const Tensor& tensor) {
  const Ref<TensorImpl>& base = tensor.impl().base;
  return base && base->storage == tensor.storage() ? Tensor(base) : Tensor();
}

}  // namespace

void mark_view(const Tensor& view, const Tensor& source, bool tracked) {
  const TensorImpl& from = source.impl();
  TensorImpl& impl = view.impl();
  impl.base = from.base ? from.base : source.ref();
  impl.untracked = !tracked || from.untracked;
  impl.history_version = view.version().get();
}

void refresh_view(const Tensor& view) {
  TensorImpl& impl = view.impl();
  // A leaf's history never changes, however often an optimizer writes to it.
  const bool stale = impl.base->grad_fn && impl.history_version != view.version().get();
  if (impl.untracked) {
    SAMPAN_CHECK(!stale || !impl.grad_fn, RuntimeError,
                 "a view returned by a custom Function was used after its base was modified in "
                 "place, which would bypass the Function's backward; return a clone from it");
    return;
  }
  if (impl.grad_fn && !stale) return;
  const Tensor base = base_of(view);
  if (!base.defined() || !base.requires_grad()) return;
  set_history(impl, {Ref<ViewNode>::make(view, base), 0});
  impl.history_version = view.version().get();
}

void check_writable(const Tensor& target) {
  const Tensor base = base_of(target);
  SAMPAN_CHECK(!(base.defined() ? base : target).impl().leaf_requires_grad, RuntimeError,
               "{}a leaf tensor that requires grad cannot be modified in place; do it under "
               "no_grad(), or on a clone",
               base.defined() ? "a view of " : "");
  SAMPAN_CHECK(!target.impl().wrapping || !target.impl().untracked, RuntimeError,
               "inside a function transform, a tensor from outside it, or a view made under "
               "no_grad(), cannot be overwritten with a result that has a derivative; clone it");
  SAMPAN_CHECK(!base.defined() || !target.impl().untracked, RuntimeError,
               "a view made under no_grad() or inside a custom Function cannot be modified in "
               "place while gradients are recorded; clone it, or take the view here");
}

void record_write(const Tensor& target, const Tensor& source, Edge source_edge) {
  const Tensor base = base_of(target);
  const Tensor& whole = base.defined() ? base : target;
  Edge before = edge_of(whole);
  Ref<Node> node;
  if (base.defined()) {
    node = Ref<PartWriteNode>::make(target, base);
  } else {
    // The old value's gradient is zero. It needs no edge of its own if the source has one to it.
    const Span<Edge> used = source_edge.node ? Span<Edge>(source_edge.node->edges) : Span<Edge>();
    const bool updates = std::find(used.begin(), used.end(), before) != used.end();
    if (updates) before = {};
    node = Ref<WriteNode>::make(updates);
  }
  node->add_input(whole, std::move(before));
  node->add_input(source, std::move(source_edge));
  set_history(whole.impl(), {std::move(node), 0});
  if (base.defined()) --target.impl().history_version;  // stale even if no copy was needed
}

}  // namespace sampan::autograd
