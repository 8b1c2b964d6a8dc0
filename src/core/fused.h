// What the rules and the kernels of ops/fused.yaml agree on.
#pragma once

#include <cstdint>

namespace sampan {

enum class Norm : uint8_t { None, Layer, Rms };

enum class ActMethod : uint8_t { Relu, Gelu, FastGelu, Swiglu, Geglu };

/// Whether the method turns two halves of a row into one.
constexpr bool is_gated(ActMethod method) { return method >= ActMethod::Swiglu; }

/// int8(clip(round(gain * y), low, high)), with the product in float32 and NaN as 0.
struct Quantizer {
  /// From the fields of these names in an operation's arguments.
  template <class Args>
  static Quantizer of(const Args& a) {
    return {a.gain, a.ties_away, a.low, a.high};
  }

  bool is_on() const { return low < high; }

  double gain = 0;
  /// Ties round away from zero, and not to even.
  bool ties_away = false;
  double low = 0;
  double high = 0;
};

}  // namespace sampan
