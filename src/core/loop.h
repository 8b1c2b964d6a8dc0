// A fused loop: a small program of pointwise operations, run at every position of its arrays.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "sampan/op.h"

namespace sampan {

struct Loop {
  static constexpr uint32_t kAbsent = std::numeric_limits<uint32_t>::max();

  /// Its place in `values` names it. It is rounded to `dtype`, as a tensor's element would be.
  struct Value {
    enum class Kind : uint8_t { Load, Number, Convert, Apply };

    Kind kind;
    DType dtype;
    /// The array to load, or the number.
    uint32_t source = 0;
    SmallVector<uint32_t, 4> operands = {};

    // For Apply, which converts its operands to `compute` first.
    const Op* op = nullptr;
    DType compute = DType::Float32;
    /// The value of each attribute that is a number, else kAbsent. In `attrs`, a real number other
    /// than 0 and 1 is only an example.
    SmallVector<uint32_t, 4> attr_values = {};
    Attrs attrs = {};
  };

  struct Array {
    DType dtype;
    /// Arrays with the same number may be the same elements, so load before storing.
    uint32_t memory;
    /// The value to store; kAbsent for an input.
    uint32_t stored = kAbsent;
  };

  Device device;
  std::vector<Value> values;
  std::vector<Array> arrays;
};

/// Where an array lies. Offset and steps count elements.
struct LoopArray {
  Storage* storage;
  int64_t offset;
  const int64_t* steps;
};

/// Serves any extents, strides and numbers, on any thread.
class LoopKernel {
 public:
  virtual ~LoopKernel() = default;
  /// There is at least one extent, and the last is the innermost.
  virtual void run(IntRef extents, Span<LoopArray> arrays, Span<Scalar> numbers) const = 0;
};

struct LoopCompiler {
  bool (*accepts)(const Op&) = nullptr;
  std::unique_ptr<LoopKernel> (*compile)(const Loop&) = nullptr;
  /// The most operations in one loop.
  uint32_t capacity = 0;
};

/// The compiler defers a device's operations only if it has one.
inline constinit std::array<LoopCompiler, kDeviceTypeCount> loop_compilers{};

inline const LoopCompiler& loop_compiler(Device device) {
  return loop_compilers[static_cast<size_t>(device.type)];
}

}  // namespace sampan
