// Consecutive steps of float32 arithmetic, on a value that stays in registers. A call for each step
// would load and store everything each time, and read from only one array after another.
#pragma once

#include <cstdint>
#include <optional>

#include "sampan/op.h"

namespace sampan::cpu {

struct Link {
  /// What happens to the value. Each rounds as its operation's tile does.
  enum class Kind : uint8_t {
    Load,
    Add,
    Multiply,
    Subtract,
    SubtractFrom,
    Divide,
    DivideInto,
    Negate,
    Rectify,
    Store,
  };

  Kind kind;
  /// The operand is `number`, and not the elements at `data`.
  bool repeated = false;
  float number = 0;
  float* data = nullptr;
};

/// The link that does an operation with so many operands, if the value is the first of them.
std::optional<Link::Kind> link_for(const Op& op, size_t arity);
/// The same operation with its operands exchanged.
Link::Kind mirrored(Link::Kind kind);

void run_chain(Span<Link> links, int64_t length);

}  // namespace sampan::cpu
