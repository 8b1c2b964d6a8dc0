#include "autograd/anomaly.h"

#include <string_view>

#include "autograd/node.h"
#include "core/transform.h"
#include "ops/rules.h"
#include "sampan/ops/reduction.h"

namespace sampan::autograd {
namespace {

constinit Tracer installed = {[] { return std::string("an unknown place"); },
                              [](const std::exception&, const std::string&) {}};
/// The node whose backward step is running.
constinit thread_local const Node* stepping = nullptr;

std::string describe(const Node& node) {
  if (!node.origin) {
    return text("{} was recorded with anomaly detection off; run the forward pass under it too",
                node.name());
  }
  const Origin& origin = *node.origin;
  if (origin.first.empty()) return text("{} was recorded at {}", node.name(), origin.place);
  return text("{} is part of a derivative of {}, which was recorded at {}", node.name(),
              origin.first, origin.place);
}

}  // namespace

constinit std::atomic<AnomalyMode> anomaly_mode = AnomalyMode::Off;

void install_tracer(Tracer tracer) { installed = tracer; }

Ref<Origin> trace_origin() {
  if (stepping == nullptr) return Ref<Origin>::make(installed.locate(), "");
  const Ref<Origin>& parent = stepping->origin;
  if (!parent || !parent->first.empty()) return parent;
  return Ref<Origin>::make(parent->place, stepping->name());
}

void trace_step(const Node& node, FunctionRef<void()> step) {
  try {
    const Scoped<const Node*> current(stepping, &node);
    step();
  } catch (const Error& error) {
    // A step that runs a pass of its own has been placed by that already.
    const std::string_view message = error.what();
    if (node.origin && message.ends_with(node.origin->place)) throw;
    throw Error(error.kind(), text("{}\n{}", message, describe(node)));
  } catch (const std::exception& error) {
    installed.annotate(error, describe(node));
    throw;
  }
}

void check_gradient(const Node& node, size_t index, Tensor grad) {
  if (anomaly_mode != AnomalyMode::TraceAndCheck || grad.is_meta()) return;
  while (grad.impl().wrapping) grad = Tensor(grad.impl().wrapping->value);
  const Scoped<Transform*> outside(spine_state().transform, nullptr);
  SAMPAN_CHECK(!any(isnan(grad)).item().to<bool>(), RuntimeError,
               "backward: {} returned nan values in the gradient of its input {}", node.name(),
               index);
}

}  // namespace sampan::autograd
