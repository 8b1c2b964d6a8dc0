// The vector loops under the reductions.
#pragma once

#include <cstdint>

#include "sampan/dtype.h"

namespace sampan::cpu {

enum class Fold : uint8_t { kSum, kNanSum, kSquares, kProduct, kMax, kMin };

/// `lines` lines of `length` elements, each of which folds to one result. The order of the
/// operations within a line depends on `length` alone.
struct FoldTile {
  const void* input;
  int64_t lines;
  int64_t length;
  /// From one line to the next if lines are rows, and along a line if they are columns.
  int64_t stride;
  /// For kSquares, what to subtract from each line. Like `results`, padded to whole vectors.
  const void* centers;
  void* results;
  /// What a floating-point result is divided by.
  double divisor;
};

using FoldLoop = void (*)(const FoldTile&);

/// The dtype is float32 or float64; int64 except for kNanSum and kSquares; or for kMax and kMin
/// also int32 or uint8.
FoldLoop find_fold(Fold fold, DType dtype, bool by_columns);

/// The narrowest of float32, float64 and int64 that holds every value of `dtype`.
constexpr DType wide_dtype(DType dtype) {
  return is_floating(dtype) ? compute_dtype(dtype) : DType::Int64;
}

/// Returns `f(T{})` for the element type of a wide dtype.
template <class F>
decltype(auto) visit_wide(DType dtype, F&& f) {
  if (dtype == DType::Float32) return f(float{});
  if (dtype == DType::Float64) return f(double{});
  return f(int64_t{});
}

}  // namespace sampan::cpu
