#include "core/transform.h"

#include "core/check.h"

namespace sampan {

Tensor Transform::values_of(const Tensor& wrapper) const { return unwrap(wrapper); }

void Transform::enter() {
  SAMPAN_CHECK(!running_, RuntimeError, "the transform is already running");
  Transform* outer = std::exchange(spine_state().transform, this);
  outer_ = outer != nullptr ? Ref<Transform>::share(outer) : Ref<Transform>();
  running_ = true;
}

void Transform::leave() {
  SAMPAN_CHECK(spine_state().transform == this, RuntimeError,
               "function transforms must end in the reverse of the order in which they began");
  spine_state().transform = outer();
  running_ = false;
}

bool Transform::owns(const Tensor& tensor) const {
  return tensor.defined() && tensor.impl().wrapping && tensor.impl().wrapping->owner.get() == this;
}

const Tensor& Transform::unwrap(const Tensor& tensor) const {
  return owns(tensor) ? tensor.impl().wrapping->value : tensor;
}

Tensors Transform::unwrap(Span<Tensor> tensors) const {
  Tensors values;
  for (const Tensor& tensor : tensors) values.push_back(unwrap(tensor));
  return values;
}

Tensor Transform::wrap(const Tensor& value, Layout layout) {
  return wrap(Ref<Wrapping>::make(Ref<Transform>::share(this), value), std::move(layout));
}

Tensor Transform::wrap(Ref<Wrapping> wrapping, Layout layout) {
  Tensor wrapper = wrapping->value.alias(std::move(layout));
  wrapper.impl().is_number = wrapping->value.is_number();
  wrapper.impl().wrapping = std::move(wrapping);
  return wrapper;
}

Tensor live_value(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.impl().wrapping) return tensor;
  const Transform& owner = *tensor.impl().wrapping->owner;
  return owner.is_running() ? tensor : live_value(owner.values_of(tensor));
}

Tensor plain_value(const Tensor& tensor) {
  const Ref<Wrapping>& wrapping = tensor.impl().wrapping;
  return wrapping ? plain_value(wrapping->owner->values_of(tensor)) : tensor;
}

}  // namespace sampan
