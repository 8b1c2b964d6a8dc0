// Anomaly mode: nodes remember the user's line that recorded them, for backward's errors.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <string>

#include "core/function_ref.h"
#include "sampan/op.h"

namespace sampan::autograd {

enum class AnomalyMode : uint8_t { Off, Trace, TraceAndCheck };
/// One setting for all threads.
extern constinit std::atomic<AnomalyMode> anomaly_mode;

/// What only a language binding can do. It installs this before it turns the mode on.
struct Tracer {
  /// Where the user's code is now.
  std::string (*locate)();
  /// Adds a note to an exception, if it is one of the language's own.
  void (*annotate)(const std::exception& error, const std::string& note);
};
void install_tracer(Tracer tracer);

struct Origin : RefCounted {
  Origin(std::string place, std::string first) : place(std::move(place)), first(std::move(first)) {}

  std::string place;
  /// For a node that a backward pass recorded: the forward node that it descends from.
  std::string first;
};

/// The origin of a node that is being recorded now.
Ref<Origin> trace_origin();

/// Runs a node's step of a backward pass, and adds the node's origin to any error.
void trace_step(const Node& node, FunctionRef<void()> step);

/// Throws if the mode checks, and the gradient that `node` gave its input `index` has a NaN.
void check_gradient(const Node& node, size_t index, Tensor grad);

}  // namespace sampan::autograd
