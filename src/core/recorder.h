// Putting work off. A recorder stands in for allocation and kernels at the bottom of the spine, so
// that everything above it, autograd included, runs as it always does. The tensors that it makes
// have storage that is owed, and asking such storage for its bytes makes the debtor pay.
#pragma once

#include "sampan/op.h"

namespace sampan {

class Recorder {
 public:
  virtual ~Recorder() = default;

  /// Asked first of each call that is not a view. If not, it runs as it would with no recorder, so
  /// its inputs must be ready by then.
  virtual bool takes(const Call& /*call*/, Span<Layout> /*outputs*/, Device /*device*/) {
    return true;
  }
  virtual Tensor allocate(Layout layout, Device device) = 0;
  /// In place of the device's kernel. An output is new, or is the target of an in-place call.
  virtual void record(const Call& call, Outputs outputs, Device device) = 0;
  /// A call that runs no kernel: a view, or one with empty or meta outputs.
  virtual void note(const Call& /*call*/, Outputs /*outputs*/) {}
};

class Debtor {
 public:
  virtual ~Debtor() = default;

  /// Called on any thread. Clears or changes the storage's debtor, or throws.
  virtual void settle(Storage& storage) = 0;
};

/// Gives storage what runs the deferred work that reads it, before it is overwritten.
bool install_reader_settlement(void (*settle)(Storage&)) noexcept;

}  // namespace sampan
