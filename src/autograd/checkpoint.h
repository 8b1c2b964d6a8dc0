// Rematerialisation: the graph is recorded as usual, but what it saves is computed again.
#pragma once

#include <functional>

#include "core/function_ref.h"
#include "sampan/op.h"

namespace sampan::autograd {

struct CheckpointOptions {
  /// The rerun draws the same random numbers, and leaves the generators as it found them.
  bool preserve_rng_state = true;
  /// Abandon the rerun, by an exception, once it has saved all that the first run did.
  bool early_stop = true;
};

/// Calls `run`, and drops the tensors that it saved. When backward needs one, `rerun` gets
/// `inputs` and must do the same again.
void checkpoint(FunctionRef<void()> run, std::function<void(Span<Tensor>)> rerun,
                Span<Tensor> inputs, CheckpointOptions options);

}  // namespace sampan::autograd
