// What the rules and the kernels of _activation_derivative agree on.
#pragma once

#include <cstdint>

namespace sampan {

enum class Activation : uint8_t {
  Sigmoid,
  Tanh,
  Silu,
  Gelu,
  GeluTanh,
  Hardswish,
  /// The parameter is the negative slope.
  LeakyRelu,
  /// The parameter is alpha.
  Elu,
  /// With a beta of 1; the parameter is the threshold.
  Softplus,
};
inline constexpr int64_t kActivationCount = 9;

/// Not far beyond this order, terms of the closed forms overflow float32.
inline constexpr int64_t kMaxActivationOrder = 16;

/// The tanh form of GELU is x sigmoid(kGeluLinear x + kGeluCubic x^3).
inline constexpr double kGeluLinear = 1.5957691216057307118;  // sqrt(8 / pi)
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

}  // namespace sampan
