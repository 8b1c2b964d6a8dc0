// The inside of the spine, for the layers on it.
#pragma once

#include <optional>
#include <utility>

#include "sampan/op.h"

namespace sampan {

class Recorder;
class Transform;

/// Sees each call of a primitive, or of a fused operation that has a kernel, and passes it down.
using Layer = Tensors (*)(const Call&);

/// The bottom: runs the shape rule, allocates, and runs the kernel.
Tensors execute(const Call& call);

/// Puts a layer between call() and execute().
bool install_layer(Layer layer) noexcept;

/// Gives the spine what runs a call, with the given half type, while autocast is on.
bool install_autocast(Tensors (*layer)(const Call&, DType)) noexcept;

/// The spine's settings on one thread.
struct SpineState {
  /// The innermost function transform that is running.
  Transform* transform = nullptr;
  /// What takes the place of allocation and kernels, while calls are being recorded.
  Recorder* recorder = nullptr;
  /// The dtype that autocast lowers to, while it is on.
  std::optional<DType> autocast;
  /// A checkpointed function is running again, and must not repeat its side effects.
  bool recomputing = false;
  bool grad_enabled = true;
  /// Fused operations run as their composites.
  bool primitives_only = false;
  /// The recorder writes down a program for later, so no choice may depend on a device's kernels.
  bool exporting = false;
  /// The target of the in-place call in progress. What is saved of it must be copied.
  const Tensor* overwriting = nullptr;
};
SpineState& spine_state();

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

/// The device that a call runs on. A 0-dim CPU tensor goes with any other device.
Device device_of(const Call& call);

/// Calls `f(index, param, bit)` for each input, where `bit` is the parameter's in Param's masks.
template <class F>
void for_each_input(const Op& op, size_t count, F f) {
  size_t index = 0;
  uint16_t bit = 1;
  for (const Param& param : op.params) {
    if (!param.is_tensor()) continue;
    const size_t end = param.type == Param::Type::Tensors ? count : index + 1;
    for (; index < end; ++index) f(index, param, bit);
    bit <<= 1U;
  }
}

}  // namespace sampan
