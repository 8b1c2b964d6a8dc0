// What vmap, jvp and vjp have in common.
#pragma once

#include "core/function_ref.h"
#include "core/transform.h"
#include "sampan/transforms.h"

namespace sampan::autograd {

/// Keeps a transform on the stack until the end of the scope.
class Running {
 public:
  explicit Running(Transform& transform) : transform_(transform) { transform_.enter(); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { transform_.leave(); }

 private:
  Transform& transform_;
};

/// The same operation on other tensors. A write keeps its target; no other result is done in place.
inline Tensors call_with(const Call& c, Span<Tensor> inputs) {
  return call({c.op, inputs, c.attrs, c.op.mutates ? inputs.data() : nullptr});
}

/// The tangents of `f`, found from its reverse-mode derivative. That is linear in the weights of
/// the outputs, so differentiating it by them transposes it. Undefined tangents are zero.
Jvp transpose_vjp(const Function& f, Span<Tensor> inputs, Span<Tensor> tangents);

}  // namespace sampan::autograd
