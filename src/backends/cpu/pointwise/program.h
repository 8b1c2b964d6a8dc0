// A fused loop as steps on tiles: conversions made explicit, and a buffer for each result.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/pointwise/chain.h"
#include "backends/cpu/pointwise/tile.h"
#include "core/loop.h"

namespace sampan::cpu {

/// Its place in the program names its result.
struct Step {
  enum class Kind : uint8_t { Number, Load, Convert, Apply, Store };

  Kind kind;
  DType dtype;
  uint8_t arity = 0;
  std::array<uint32_t, kMaxOperands> in = {};
  /// The number, the array that is loaded or stored, or one that can take the result directly.
  uint32_t place = Loop::kAbsent;
  uint32_t buffer = 0;
  TileFunction function = nullptr;
  /// Set if it can be part of a chain.
  std::optional<Link::Kind> link = std::nullopt;
  /// The chain that starts here.
  uint32_t chain = Loop::kAbsent;
};

struct Chain {
  uint32_t steps;
  /// Each link, and the step whose result it reads or stores.
  std::vector<std::pair<Link::Kind, uint32_t>> links;
};

struct TileProgram {
  std::vector<Step> steps;
  std::vector<Chain> chains;
  uint32_t buffer_count = 0;
  /// In tasks per element, by the grains of the operations.
  double cost = 0;
};

TileProgram lower_loop(const Loop& loop);

}  // namespace sampan::cpu
