// Autograd as a layer on the spine: it gives each differentiable call a node.
#include "autograd/layer.h"

#include <cctype>
#include <utility>

#include "autograd/node.h"
#include "autograd/views.h"
#include "core/transform.h"
#include "ops/fallbacks.h"
#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "schema/copy.h"

namespace sampan::autograd {
namespace {

void conjugate_all(Tensors& tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined() && is_complex(tensor.dtype())) tensor = conj(tensor);
  }
}

class OpNode final : public Node {
 public:
  explicit OpNode(const Call& call)
      : op_(call.op), attrs_(call.attrs), packed_(current_packer != nullptr) {}

  std::string name() const override {
    std::string words;
    bool starts_word = true;
    for (const char letter : op_.name) {
      if (letter != '_') words += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
      starts_word = letter == '_';
    }
    return words + "Backward0";
  }

  /// Takes the edges and saves the inputs, before the kernel can overwrite any.
  void begin(Span<Tensor> tensors, const Tensor* overwriting) {
    uint16_t reads = op_.first_order ? UINT16_MAX : 0;
    uint16_t prefers = 0;
    for_each_input(op_, tensors.size(), [&](size_t i, const Param& param, uint16_t) {
      const bool wanted =
          param.differentiable && tensors[i].defined() && tensors[i].requires_grad();
      add_input(tensors[i], wanted ? edge_of(tensors[i]) : Edge{});
      if (!wanted) return;
      reads |= param.reads_inputs;
      prefers |= param.prefers_inputs;
      reads_results_ |= param.reads_results;
    });
    if ((reads | prefers) == 0) return;
    optional_ = prefers & ~reads;
    saved_inputs_.resize(tensors.size());
    for_each_input(op_, tensors.size(), [&](size_t i, const Param&, uint16_t bit) {
      const Tensor& tensor = tensors[i];
      if (((reads | prefers) & bit) == 0 || !tensor.defined()) return;
      const bool doomed = overwriting != nullptr && overwriting->storage() == tensor.storage();
      saved_inputs_[i] = Saved(doomed && (reads & bit) != 0 ? clone(detach(tensor)) : tensor);
      holds_tensors_ = holds_tensors_ || !tensor.is_number();
    });
  }

  void finish(Span<Tensor> outputs) {
    output_count = static_cast<uint32_t>(outputs.size());
    if (reads_results_ != 0) saved_results_.resize(outputs.size());
    for (uint32_t i = 0; i < output_count; ++i) {
      if (!outputs[i].defined()) continue;
      if (reads_results_ != 0 && ((reads_results_ >> i) & 1U) != 0) {
        saved_results_[i] = Saved(outputs[i]);
        holds_tensors_ = true;
      }
      if (is_differentiable(i, outputs[i])) set_history(outputs[i].impl(), output_edge(i));
    }
  }

  Grads backward(Tensors grads, Span<bool> needed) override {
    // A backward kernel has no derivative, and no rule for a batch of gradients. It also reads
    // statistics that an exported program would lack on a device without the forward kernel.
    const SpineState& state = spine_state();
    const bool by_composite =
        op_.first_order && (state.grad_enabled || state.transform != nullptr ||
                            state.primitives_only || state.exporting);
    const bool recording = by_composite || is_grad_enabled();
    Tensors slots(edges.size());
    Tensors results(saved_results_.size());
    unpack(recording, slots, results);
    if (by_composite) return through_composite(std::move(slots), grads, needed);
    // The gradient is the incoming one times the conjugate of the derivative.
    const bool conjugates = op_.complex == ComplexRule::Holomorphic;
    if (conjugates) conjugate_all(grads);
    Grads found = op_.derivative({op_, slots, attrs_}, {slots, inputs, needed, results, grads});
    if (conjugates) conjugate_all(found);
    return found;
  }

  void release() override {
    if (!holds_tensors_) return;
    decltype(saved_inputs_) dropped_inputs;
    decltype(saved_results_) dropped_results;
    const std::lock_guard lock(mutex_);
    dropped_inputs = std::move(saved_inputs_);
    dropped_results = std::move(saved_results_);
    released_ = true;
  }

 private:
  Edge output_edge(uint32_t output) { return {Ref<Node>::share(this), output}; }

  bool is_differentiable(size_t index, const Tensor& output) const {
    const bool listed =
        op_.differentiable_outputs == UINT8_MAX || index < op_.differentiable_outputs;
    return listed && is_inexact(output.dtype());
  }

  void unpack(bool recording, Tensors& slots, Tensors& results) {
    if (saved_inputs_.empty() && !holds_tensors_) return;
    std::unique_lock lock(mutex_);
    if (released_) refuse_second_pass(*this);
    if (!packed_) return unpack(saved_inputs_, saved_results_, recording, slots, results);
    auto kept_inputs = saved_inputs_;
    auto kept_results = saved_results_;
    lock.unlock();
    for (Saved& saved : kept_inputs) saved = saved.restored();
    for (Saved& saved : kept_results) saved = saved.restored();
    unpack(kept_inputs, kept_results, recording, slots, results);
  }

  void unpack(Span<Saved> kept_inputs, Span<Saved> kept_results, bool recording, Tensors& slots,
              Tensors& results) {
    const Edge none;
    if (!kept_inputs.empty()) {
      for_each_input(op_, slots.size(), [&](size_t i, const Param&, uint16_t bit) {
        if ((optional_ & bit) != 0 && kept_inputs[i].is_overwritten()) return;
        slots[i] = kept_inputs[i].unpack(*this, recording ? edges[i] : none);
      });
    }
    for (uint32_t i = 0; i < kept_results.size(); ++i) {
      results[i] = kept_results[i].unpack(*this, none);
      if (recording && results[i].defined() && is_differentiable(i, results[i])) {
        results[i] = with_history(results[i], output_edge(i));
      }
    }
  }

  /// Runs the composite on the saved inputs, and differentiates that.
  Grads through_composite(Tensors slots, Span<Tensor> grads, Span<bool> needed) {
    // Each input gets a node of its own, so that the derivatives are partial ones even when an
    // input is given twice or depends on another.
    Tensors wanted;
    const Tensors results = [&] {
      // The node was recorded outside any transform that is running now.
      const Scoped<Transform*> outside(spine_state().transform, nullptr);
      const GradMode mode(true);
      for (size_t i = 0; i < slots.size(); ++i) {
        if (needed[i]) wanted.push_back(slots[i] = expand(slots[i], slots[i].shape()));
      }
      return op_.composite({op_, slots, attrs_});
    }();
    Tensors outputs;
    Tensors weights;
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined() || !results[i].requires_grad()) continue;
      outputs.push_back(results[i]);
      weights.push_back(grads[i]);
    }
    const Tensors found =
        grad(outputs, wanted, weights, {.create_graph = is_grad_enabled(), .allow_unused = true});
    Grads result(slots.size());
    for (size_t i = 0, next = 0; i < slots.size(); ++i) {
      if (needed[i]) result[i] = found[next++];
    }
    return result;
  }

  const Op& op_;
  Attrs attrs_;
  SmallVector<Saved, 2> saved_inputs_;
  SmallVector<Saved, 1> saved_results_;
  uint16_t reads_results_ = 0;
  uint16_t optional_ = 0;
  bool packed_;
  bool holds_tensors_ = false;
  bool released_ = false;
};

Tensors run_write(const Call& call, Below below) {
  SAMPAN_CHECK(&call.op == &op::RawWrite::op, RuntimeError,
               "this update cannot be differentiated; call it under no_grad()");
  const Tensor& target = call.inputs[0];
  const Tensor& source = call.inputs[1];
  if (!is_inexact(target.dtype())) return below(call);
  check_writable(target);
  Edge source_edge = edge_of(source);
  below(call);
  record_write(target, source, std::move(source_edge));
  return {};
}

Tensors run_recorded(const Call& call, Below below, const Tensor* overwriting) {
  if (call.op.mutates) return run_write(call, below);
  if (call.into != nullptr && is_inexact(call.into->dtype())) check_writable(*call.into);
  if (call.op.derivative == nullptr) return below(call);
  const auto node = Ref<OpNode>::make(call);
  node->begin(call.inputs, overwriting);
  Tensors outputs = below(call);
  node->finish(outputs);
  return outputs;
}

bool involves_gradients(const Call& call) {
  for (const Tensor& input : call.inputs) {
    if (input.defined() && input.requires_grad()) return true;
  }
  // An untracked view requires no gradient itself, but a write through it changes a base that may.
  const bool writes_view = call.into != nullptr && call.into->impl().base;
  return writes_view && Tensor(call.into->impl().base).requires_grad();
}

}  // namespace

Tensors record(const Call& call, Below below) {
  const SpineState& state = spine_state();
  const bool records = state.grad_enabled && involves_gradients(call);
  Packer* const packers = current_packer;
  for (Packer* packer = packers; packer != nullptr; packer = packer->outer()) packer->before(call);
  Tensors outputs = records ? run_recorded(call, below, state.overwriting) : below(call);
  for (Packer* packer = packers; packer != nullptr; packer = packer->outer())
    packer->after(outputs);
  if (call.op.is_view && call.op.derivative != nullptr) {
    for (const Tensor& view : outputs) mark_view(view, call.inputs[0], state.grad_enabled);
  }
  return outputs;
}

[[maybe_unused]] static const bool kInstalled = install_layer([](const Call& call) {
  return record(call, [](const Call& plain) { return execute_with_fallbacks(plain); });
});

}  // namespace sampan::autograd
