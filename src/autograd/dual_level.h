// Forward mode between two points of a program, where jvp() takes a function.
#pragma once

#include <array>

#include "core/transform.h"

namespace sampan::autograd {

/// One perturbation. Operations carry its tangents from enter() until leave().
class DualLevel {
 public:
  DualLevel();

  void enter() { forward_->enter(); }
  void leave() { forward_->leave(); }

  Tensor make_dual(const Tensor& primal, const Tensor& tangent);
  /// The primal and the tangent, which is undefined for a constant.
  std::array<Tensor, 2> unpack(const Tensor& tensor);

 private:
  Ref<Transform> forward_;
};

}  // namespace sampan::autograd
