// Reverse mode as a transform: the ordinary tape, kept on wrappers.
#include <utility>

#include "autograd/function_transform.h"
#include "autograd/layer.h"
#include "autograd/node.h"
#include "ops/rules.h"
#include "ops/window.h"

namespace sampan {
namespace autograd {
namespace {

class Tape final : public Transform {
 public:
  Tensor leaf(const Tensor& value) {
    Tensor wrapper = wrap(live_value(value));
    accumulator_of(wrapper);
    wrapper.impl().leaf_requires_grad = true;
    return wrapper;
  }

  Tensors run(const Call& c) override {
    const Scoped<Transform*> resumed(spine_state().transform, this);
    const Tensors inputs = lift(c.inputs);
    const Tensor into = c.into != nullptr ? lift(*c.into)[0] : Tensor();
    return record({c.op, inputs, c.attrs, into.defined() ? &into : nullptr}, [&](const Call&) {
      return descend([&](Span<Tensor> values) { return call_with(c, values); }, inputs);
    });
  }

  Tensors run_opaque(const Opaque& opaque, Span<Tensor> given) override {
    const Scoped<Transform*> resumed(spine_state().transform, this);
    const Tensors inputs = lift(given);
    return opaque.record(inputs, descend(opaque.apply, inputs));
  }

  /// Makes a tensor from outside a constant here, whatever history it has there.
  Tensors lift(Span<Tensor> tensors) {
    Tensors lifted = tensors;
    for (Tensor& tensor : lifted) {
      if (!tensor.defined() || owns(tensor)) continue;
      tensor = wrap(live_value(tensor));
      tensor.impl().untracked = true;
    }
    return lifted;
  }

  bool outer_records() const { return outer_records_; }

 private:
  Tensors descend(FunctionRef<Tensors(Span<Tensor>)> f, Span<Tensor> inputs) {
    const BelowTransform below(*this);
    const GradMode mode(outer_records_ && is_grad_enabled());
    Tensors outputs = f(unwrap(inputs));
    for (Tensor& output : outputs) {
      if (output.defined()) output = wrap(output);
    }
    return outputs;
  }

  /// no_grad() around the transform holds for what is outside it, but not for the transform.
  bool outer_records_ = is_grad_enabled();
};

/// grad(), where some outputs may have no weight or no history. Unused inputs give no gradient.
Tensors weighted_grad(Span<Tensor> outputs, Span<Tensor> weights, Span<Tensor> inputs,
                      GradOptions options) {
  Tensors roots;
  Tensors kept;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!weights[i].defined() || !outputs[i].defined() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    kept.push_back(weights[i]);
  }
  options.allow_unused = true;
  return roots.empty() || inputs.empty() ? Tensors(inputs.size())
                                         : grad(roots, inputs, kept, options);
}

}  // namespace

Jvp transpose_vjp(const Function& f, Span<Tensor> inputs, Span<Tensor> tangents) {
  const auto tape = Ref<Tape>::make();
  Tensors arguments = inputs;
  Tensors leaves;
  Tensors directions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].defined()) continue;
    leaves.push_back(arguments[i] = tape->leaf(inputs[i]));
    directions.push_back(tangents[i]);
  }
  Tensors outputs;
  Tensors weights;
  Tensors used_weights;
  Tensors grads;
  {
    const Running running(*tape);
    const GradMode mode(true);
    outputs = f(arguments);
    for (const Tensor& output : outputs) {
      Tensor& weight = weights.emplace_back();
      if (!output.defined() || !output.requires_grad()) continue;
      weight = tape->leaf(tape->unwrap(broadcast_zeros(output, output.shape())));
      used_weights.push_back(weight);
    }
    grads = weighted_grad(outputs, weights, leaves, {.create_graph = true});
    grads = tape->lift(grads);
  }
  const Tensors found =
      weighted_grad(grads, directions, used_weights, {false, tape->outer_records()});
  Jvp result{tape->unwrap(outputs), Tensors(outputs.size())};
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (weights[i].defined()) result.tangents[i] = live_value(found[next++]);
  }
  return result;
}

}  // namespace autograd

Vjp vjp(const Function& f, Span<Tensor> inputs) {
  const auto tape = Ref<autograd::Tape>::make();
  Tensors leaves;
  for (const Tensor& input : inputs) {
    SAMPAN_CHECK(is_inexact(input.dtype()), RuntimeError,
                 "cannot differentiate by input {}, which is {}", leaves.size(), input.dtype());
    leaves.push_back(tape->leaf(input));
  }
  Tensors outputs;
  {
    const autograd::Running running(*tape);
    const GradMode mode(true);
    outputs = tape->lift(f(leaves));
  }
  const auto pull_back = [leaves, outputs](Span<Tensor> weights, bool retain) {
    SAMPAN_CHECK(weights.size() == outputs.size(), RuntimeError,
                 "vjp: got {} cotangents for {} outputs", weights.size(), outputs.size());
    // The tape has ended, so only what is outside it records the pass.
    Tensors grads = autograd::weighted_grad(outputs, weights, leaves, {retain, is_grad_enabled()});
    for (size_t i = 0; i < grads.size(); ++i) {
      grads[i] = grads[i].defined() ? live_value(grads[i]) : zeros_like(leaves[i]);
    }
    return grads;
  };
  return {tape->unwrap(outputs), pull_back};
}

bool is_transform_running() { return spine_state().transform != nullptr; }

Tensors run_opaque(const Opaque& opaque, Span<Tensor> inputs) {
  SAMPAN_CHECK(is_transform_running(), RuntimeError, "run_opaque: no transform is running");
  Tensors live;
  for (const Tensor& input : inputs) live.push_back(live_value(input));
  Transform& innermost = *spine_state().transform;
  const BelowTransform below(innermost);
  return innermost.run_opaque(opaque, live);
}

}  // namespace sampan
