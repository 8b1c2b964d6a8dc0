// Transforms of whole functions. They nest in any order, with each other and inside autograd.
#pragma once

#include <cstdint>
#include <functional>

#include "sampan/tensor.h"

namespace sampan {

using Function = std::function<Tensors(Span<Tensor>)>;

/// What a random operation does inside vmap().
enum class Randomness : uint8_t { Error, Same, Different };

/// `f` on each slice of `inputs` along their first dimension, with its results stacked.
Tensors vmap(const Function& f, Span<Tensor> inputs, Randomness randomness = Randomness::Error);

struct Jvp {
  Tensors outputs;
  /// The outputs' derivatives in the given direction; undefined for those that are constant.
  Tensors tangents;
};
/// Forward mode.
Jvp jvp(const Function& f, Span<Tensor> inputs, Span<Tensor> tangents);

struct Vjp {
  Tensors outputs;
  /// Takes a weight for each output, undefined for those to leave out, and gives each input's
  /// gradient. With `retain`, it can be called again.
  std::function<Tensors(Span<Tensor> weights, bool retain)> pull_back;
};
/// Reverse mode on a tape of its own, so that it needs no leaves and works inside vmap().
Vjp vjp(const Function& f, Span<Tensor> inputs);

/// A computation that a transform may not look inside, because its derivative is given apart.
struct Opaque {
  /// Runs it as a whole, through any transforms that are further out.
  Function apply;
  /// Gives its outputs their history on the innermost tape, as record_function() does.
  std::function<Tensors(Span<Tensor> inputs, Span<Tensor> outputs)> record;
  /// Optional: the outputs' tangents. Without it, they are derived from the history.
  std::function<Tensors(Span<Tensor> inputs, Span<Tensor> outputs, Span<Tensor> tangents)>
      push_forward;
};

bool is_transform_running();

/// Passes the computation to the innermost transform, of which there must be one.
Tensors run_opaque(const Opaque& opaque, Span<Tensor> inputs);

}  // namespace sampan
