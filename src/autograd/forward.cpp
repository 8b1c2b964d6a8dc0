// Forward mode. It has no rules of its own: each tangent comes from the reverse-mode derivative.
#include <algorithm>
#include <functional>
#include <utility>

#include "autograd/dual_level.h"
#include "autograd/function_transform.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "schema/complex.h"
#include "schema/view.h"

namespace sampan {
namespace autograd {
namespace {

/// A value with its tangent. A tangent is never written to: a write replaces that of the whole
/// tensor, and its views take theirs from that when they are next used.
struct Dual : Wrapping {
  using Wrapping::Wrapping;

  const Tensor& current_tangent() {
    if (whole && writes != whole->writes) {
      tangent = whole->tangent.defined() ? placement().read(whole->tangent) : Tensor();
      writes = whole->writes;
    }
    return tangent;
  }

  void overwrite(Tensor fresh) {
    Dual& target = whole ? *whole : *this;
    if (!fresh.defined() && !target.tangent.defined()) return;
    SAMPAN_CHECK(!target.captured, RuntimeError,
                 "inside jvp, a tensor from outside it cannot be overwritten with a result that "
                 "has a derivative; write to a clone of it");
    if (fresh.defined()) fresh = expand(to(fresh, value.dtype()), value.shape());
    if (whole) {
      const auto or_zeros = [](const Tensor& t, const Tensor& like) {
        return t.defined() ? t : broadcast_zeros(like, like.shape());
      };
      fresh = placement().replace(or_zeros(whole->tangent, whole->value), or_zeros(fresh, value));
    }
    target.tangent = std::move(fresh);
    ++target.writes;
  }

  Placement placement() const { return {value, whole->value}; }

  /// Undefined where it is zero.
  Tensor tangent;
  /// For a view: the tensor that it is part of.
  Ref<Dual> whole;
  uint64_t writes = 0;
  bool captured = false;
};

/// A pointwise operation's Jacobian is diagonal, and so is its own transpose.
Tensor pointwise_tangent(const Call& c, const Tensor& result, Span<Tensor> tangents) {
  SmallVector<Backward::Input, 4> inputs;
  for (const Tensor& input : c.inputs) {
    inputs.push_back(input.defined() ? Backward::Input{input.shape(), input.dtype()}
                                     : Backward::Input());
  }
  Tensor total;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    SmallVector<bool, 4> needed(tangents.size(), false);
    needed[i] = true;
    const Tensor weight = expand(to(tangents[i], result.dtype()), result.shape());
    const Tensor term = c.op.derivative(c, {c.inputs, inputs, needed, result, weight})[i];
    total = total.defined() ? total + term : term;
  }
  return to(total, result.dtype());
}

bool any_defined(Span<Tensor> tensors) {
  return std::any_of(tensors.begin(), tensors.end(), std::mem_fn(&Tensor::defined));
}

class Forward final : public Transform {
 public:
  Tensor make_dual(const Tensor& value, Tensor tangent) {
    if (!value.defined()) return {};
    const auto dual = Ref<Dual>::make(Ref<Transform>::share(this), value);
    dual->tangent = std::move(tangent);
    return wrap(dual, value.layout());
  }

  Ref<Dual> dual_of(const Tensor& tensor) {
    if (owns(tensor)) return Ref<Dual>::share(static_cast<Dual*>(tensor.impl().wrapping.get()));
    auto constant = Ref<Dual>::make(Ref<Transform>::share(this), tensor);
    constant->captured = true;
    return constant;
  }

  Tensor tangent_of(const Tensor& tensor) {
    return owns(tensor) ? dual_of(tensor)->current_tangent() : Tensor();
  }

  Tensors run(const Call& c) override {
    const Tensors values = unwrap(c.inputs);
    if (c.op.mutates) {
      const Tensor source = tangent_of(c.inputs[1]);
      call_with(c, values);
      if (is_inexact(values[0].dtype())) dual_of(c.inputs[0])->overwrite(source);
      return {};
    }
    Tensors tangents(values.size());
    for_each_input(c.op, values.size(), [&](size_t i, const Param& param, uint16_t) {
      if (param.differentiable) tangents[i] = tangent_of(c.inputs[i]);
    });
    if (c.op.is_view && c.op.derivative != nullptr) return run_view(c, values[0], tangents[0]);
    if (!any_defined(tangents)) return make_duals({call_with(c, values), {}});
    if (!c.op.is_pointwise || is_complex(result_type(values))) {
      return make_duals(
          transpose_vjp([&](Span<Tensor> in) { return call_with(c, in); }, values, tangents));
    }
    const Tensor result = call_with(c, values)[0];
    if (!is_floating(result.dtype())) return {make_dual(result, {})};
    return {make_dual(result, pointwise_tangent({c.op, values, c.attrs}, result, tangents))};
  }

  Tensors run_opaque(const Opaque& opaque, Span<Tensor> inputs) override {
    const Tensors values = unwrap(inputs);
    Tensors tangents;
    for (const Tensor& input : inputs) tangents.push_back(tangent_of(input));
    if (!any_defined(tangents)) return make_duals({opaque.apply(values), {}});
    if (opaque.push_forward) {
      const Tensors outputs = opaque.apply(values);
      return make_duals({outputs, opaque.push_forward(values, outputs, tangents)});
    }
    const Jvp result = transpose_vjp(opaque.apply, values, tangents);
    SAMPAN_CHECK(any_defined(result.tangents), RuntimeError,
                 "jvp: a custom Function needs a jvp method, or a backward that is itself "
                 "differentiable");
    return make_duals(result);
  }

 private:
  Tensors make_duals(const Jvp& result) {
    Tensors duals;
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      duals.push_back(
          make_dual(result.outputs[i], i < result.tangents.size() ? result.tangents[i] : Tensor()));
    }
    return duals;
  }

  Tensors run_view(const Call& c, const Tensor& value, const Tensor& tangent) {
    Jvp result{call_with(c, value), {}};
    if (tangent.defined()) {
      // These work only for some strides, and the tangent's need not be the value's.
      const bool picky =
          &c.op == &op::View::op || &c.op == &op::ViewAsReal::op || &c.op == &op::ViewAsComplex::op;
      const bool plain = tangent.is_contiguous() && tangent.offset() == 0 && !tangent.is_conj() &&
                         !tangent.is_neg();
      result.tangents =
          call_with(c, picky && !plain ? clone(tangent, MemoryFormat::Contiguous) : tangent);
    }
    const Ref<Dual> source = dual_of(c.inputs[0]);
    Tensors views = make_duals(result);
    for (const Tensor& view : views) {
      const Ref<Dual> dual = dual_of(view);
      dual->whole = source->whole ? source->whole : source;
      dual->writes = dual->whole->writes;
    }
    return views;
  }
};

}  // namespace

DualLevel::DualLevel() : forward_(Ref<Forward>::make()) {}

Tensor DualLevel::make_dual(const Tensor& primal, const Tensor& tangent) {
  SAMPAN_CHECK(is_inexact(primal.dtype()) && is_inexact(tangent.dtype()), ValueError,
               "make_dual: expected floating-point or complex tensors, but got {} and {}",
               primal.dtype(), tangent.dtype());
  SAMPAN_CHECK(tangent.shape() == primal.shape(), RuntimeError,
               "make_dual: the tangent has shape {}, but the primal {}", tangent.shape(),
               primal.shape());
  auto& forward = static_cast<Forward&>(*forward_);
  SAMPAN_CHECK(spine_state().transform == &forward, RuntimeError,
               "make_dual: the dual level is not the innermost transform");
  SAMPAN_CHECK(!forward.tangent_of(primal).defined() && !forward.tangent_of(tangent).defined(),
               RuntimeError, "make_dual: an argument has a tangent already");
  const BelowTransform below(forward);
  return forward.make_dual(live_value(forward.unwrap(primal)),
                           to(live_value(forward.unwrap(tangent)), primal.dtype()));
}

std::array<Tensor, 2> DualLevel::unpack(const Tensor& tensor) {
  auto& forward = static_cast<Forward&>(*forward_);
  if (!forward.owns(tensor)) return {tensor, {}};
  const BelowTransform below(forward);
  const Tensor tangent = forward.tangent_of(tensor);
  return {forward.unwrap(tensor), tangent.defined() ? contiguous(tangent) : tangent};
}

}  // namespace autograd

Jvp jvp(const Function& f, Span<Tensor> inputs, Span<Tensor> tangents) {
  SAMPAN_CHECK(inputs.size() == tangents.size(), RuntimeError, "jvp: got {} tangents for {} inputs",
               tangents.size(), inputs.size());
  const auto forward = Ref<autograd::Forward>::make();
  Tensors duals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    SAMPAN_CHECK(is_inexact(input.dtype()) && tangents[i].shape() == input.shape(), RuntimeError,
                 "jvp: input {} must be floating-point and have its tangent's shape {}, but it is "
                 "{} of shape {}",
                 i, tangents[i].shape(), input.dtype(), input.shape());
    duals.push_back(forward->make_dual(live_value(input), to(tangents[i], input.dtype())));
  }
  const Tensors outputs = [&] {
    const autograd::Running running(*forward);
    return f(duals);
  }();
  Jvp result{forward->unwrap(outputs), {}};
  for (const Tensor& output : outputs) {
    const Tensor tangent = forward->tangent_of(output);
    result.tangents.push_back(tangent.defined() ? contiguous(tangent) : tangent);
  }
  return result;
}

}  // namespace sampan
