// Function transforms (vmap, forward mode, a tape of its own) as a stack of layers on the spine.
// Each shows the code inside it wrappers in place of tensors. A call passes down the stack, and
// each transform turns it into calls on what its own wrappers stand for. So they nest in any order.
#pragma once

#include "core/spine.h"

namespace sampan {

struct Opaque;

class Transform : public RefCounted {
 public:
  /// Called with this transform taken off the stack, for primitives and views only.
  virtual Tensors run(const Call& call) = 0;
  /// The same for a computation that has a derivative of its own (sampan/transforms.h).
  virtual Tensors run_opaque(const Opaque& opaque, Span<Tensor> inputs) = 0;
  /// What a wrapper stands for where its values are read, or once the transform has ended.
  virtual Tensor values_of(const Tensor& wrapper) const;

  /// Makes this the innermost transform of the thread, until leave().
  void enter();
  void leave();
  bool is_running() const { return running_; }
  Transform* outer() const { return outer_.get(); }

  bool owns(const Tensor& tensor) const;
  /// What the tensor stands for if it is one of this transform's wrappers; else the tensor.
  const Tensor& unwrap(const Tensor& tensor) const;
  Tensors unwrap(Span<Tensor> tensors) const;
  /// A wrapper with the given layout, which shares the version counter of `value`.
  Tensor wrap(const Tensor& value, Layout layout);
  Tensor wrap(const Tensor& value) { return wrap(value, value.layout()); }

 protected:
  static Tensor wrap(Ref<Wrapping> wrapping, Layout layout);

 private:
  Ref<Transform> outer_;
  bool running_ = false;
};

struct Wrapping : RefCounted {
  Wrapping(Ref<Transform> owner, Tensor value) : owner(std::move(owner)), value(std::move(value)) {}

  Ref<Transform> owner;
  Tensor value;
};

/// Takes the innermost transform off the stack until the end of the scope.
class BelowTransform : Scoped<Transform*> {
 public:
  explicit BelowTransform(const Transform& innermost)
      : Scoped(spine_state().transform, innermost.outer()) {}
};

/// The tensor without the wrappers of transforms that have ended.
Tensor live_value(const Tensor& tensor);

/// The tensor without any wrapper, for reading its values. Throws for a batch.
Tensor plain_value(const Tensor& tensor);

}  // namespace sampan
