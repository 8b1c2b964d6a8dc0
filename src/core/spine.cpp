#include "core/spine.h"

#include "core/backend.h"
#include "core/check.h"
#include "core/collective.h"
#include "core/geometry.h"
#include "core/profiler.h"
#include "core/recorder.h"
#include "core/transform.h"

namespace sampan {

constinit thread_local Backlog* backlog = nullptr;

namespace {

constinit Layer top_layer = execute;
Tensors (*autocast_layer)(const Call&, DType) = nullptr;
constinit thread_local SpineState state;

const Kernel& kernel_of(const Op& op, Device device) {
  return op.kernels[static_cast<size_t>(device.type)];
}

void require_supported(const Op& op, DType dtype) {
  SAMPAN_CHECK(
      is_bits(dtype) ? op.takes_bits : !is_complex(dtype) || op.complex != ComplexRule::Refused,
      RuntimeError, "{} tensors are not supported", dtype);
}

/// Throws if the operation does not take the others. ops/unsigned.h judges the wide unsigned ones.
bool all_real(const Call& c) {
  bool real = true;
  for (const Tensor& input : c.inputs) {
    if (!input.defined() || input.dtype() <= DType::Float64) continue;
    if (!is_wide_unsigned(input.dtype())) require_supported(c.op, input.dtype());
    real = false;
  }
  return real;
}

bool runs_as_composite(const Call& c) {
  const bool real = all_real(c);
  if (c.op.composite == nullptr) return false;
  if (c.op.infer == nullptr) return true;
  const Device device = device_of(c);
  const Kernel& kernel = kernel_of(c.op, device);
  if (real && !state.primitives_only && state.transform == nullptr) {
    if (device == kMeta) return false;
    const bool picky = kernel.accepts != nullptr && !state.exporting;
    if (kernel.run != nullptr && (!picky || kernel.accepts(c))) return false;
  }
  c.op.infer(c);  // the argument checks are in the shape rule
  return true;
}

/// Whether the kernel can write straight into the target of an in-place call.
bool fits_in_place(const Call& c, const Layout& layout) {
  const Tensor& target = *c.into;
  if (target.dtype() != layout.dtype || target.shape() != ShapeRef(layout.shape)) return false;
  if (!c.op.is_pointwise && !(c.op.updates_first && target.is(c.inputs[0]))) return false;
  for (const Tensor& input : c.inputs.drop_first(c.op.is_pointwise ? 0 : 1)) {
    if (!input.defined()) continue;
    const Overlap shared = overlap(target, input);
    if (shared == Overlap::Partial || (shared == Overlap::Same && !c.op.is_pointwise)) return false;
  }
  return true;
}

/// Calls `f` with each tensor that the call overwrites.
template <class F>
void for_each_target(const Call& call, bool in_place, F f) {
  if (in_place) f(*call.into);
  if (!call.op.mutates) return;
  for_each_input(call.op, call.inputs.size(), [&](size_t i, const Param& param, uint16_t) {
    if (param.mutated && call.inputs[i].defined()) f(call.inputs[i]);
  });
}

/// Runs a call whose inputs include wrappers, or which a transform must see.
Tensors run_transformed(const Call& c) {
  Tensors inputs;
  for (const Tensor& input : c.inputs) inputs.push_back(live_value(input));
  const Tensor into = c.into != nullptr ? live_value(*c.into) : Tensor();
  const Call live{c.op, inputs, c.attrs, c.into != nullptr ? &into : nullptr};
  if (Transform* innermost = state.transform) {
    const BelowTransform below(*innermost);
    return innermost->run(live);
  }
  for (const Tensor& input : inputs) {
    SAMPAN_CHECK(!input.defined() || !input.impl().wrapping, RuntimeError,
                 "a tensor from inside a function transform was used outside it, or on another "
                 "thread; pass it as an argument");
  }
  return top_layer(live);
}

Tensors run_layers(const Call& c) {
  bool transformed = state.transform != nullptr;
  for (const Tensor& input : c.inputs) {
    transformed = transformed || (input.defined() && input.impl().wrapping);
  }
  return transformed ? run_transformed(c) : top_layer(c);
}

/// A write may take values from a meta tensor, or from the device that the call names.
bool may_mix(const Call& call, Device a, Device b) {
  if (!is_accelerator(a) && !is_accelerator(b)) return call.op.mutates;
  return call.op.mutates &&
         (a == kMeta || b == kMeta || (!call.attrs.empty() && call.attrs.back().is_device()));
}

}  // namespace

SpineState& spine_state() { return state; }

bool install_layer(Layer layer) noexcept {
  top_layer = layer;
  return true;
}

bool install_autocast(Tensors (*layer)(const Call&, DType)) noexcept {
  autocast_layer = layer;
  return true;
}

Device device_of(const Call& call) {
  Device device = kCpu;
  bool settled = false;
  for (const Tensor& input : call.inputs) {
    if (!input.defined() || (input.device() == kCpu && input.dim() == 0)) continue;
    SAMPAN_CHECK(!settled || input.device() == device || may_mix(call, device, input.device()),
                 RuntimeError, "expected all tensors on one device, but got {} and {}", device,
                 input.device());
    if (!settled) device = input.device();
    settled = true;
  }
  if (call.op.mutates) {
    const Device target = call.inputs[0].device();
    SAMPAN_CHECK(!settled || target == device || may_mix(call, target, device), RuntimeError,
                 "expected all tensors on one device, but got {} and {}", target, device);
    return target;
  }
  for (const Attr& attr : call.attrs) {
    if (attr.is_device()) return resolved(attr.as<Device>());
  }
  return device;
}

Tensors execute(const Call& call) {
  const Op& op = call.op;
  Layouts layouts = op.infer(call);
  Recorder* recorder = state.recorder;
  Tensors outputs;
  if (op.is_view) {
    for (Layout& layout : layouts) outputs.emplace_back(call.inputs[0].alias(std::move(layout)));
    if (recorder != nullptr) recorder->note(call, outputs);
    return outputs;
  }

  const Device device = device_of(call);
  bool in_place = false;
  if (call.into != nullptr && op.mutates) {
    // The write that ends an in-place call has nothing to do if the kernel already did it.
    const Tensor& source = call.inputs.back();
    if (overlap(*call.into, source) == Overlap::Same) return outputs;
    // An empty result overlaps nothing, yet a second write would spoil the version that was saved.
    if (source.storage() == call.into->storage() && call.into->numel().same_as(0)) return outputs;
  } else if (call.into != nullptr) {
    in_place = call.into->device() == device && fits_in_place(call, layouts[0]);
  }
  if (recorder != nullptr && !recorder->takes(call, layouts, device)) recorder = nullptr;
  bool has_work = op.mutates;
  for (Layout& layout : layouts) {
    Tensor& output = outputs.emplace_back();
    if (!layout.present) continue;
    if (layout.dtype > DType::Float64) require_supported(op, layout.dtype);
    output = in_place              ? call.into->alias(call.into->layout())
             : recorder != nullptr ? recorder->allocate(std::move(layout), device)
                                   : Tensor::allocate(std::move(layout), device);
    has_work = has_work || !output.numel().same_as(0);
  }
  if ((has_work || is_collective(op)) && device.type != DeviceType::Meta) {
    const Kernel& kernel = kernel_of(op, device);
    SAMPAN_CHECK(kernel.run != nullptr, NotImplementedError, "{} has no kernel for device '{}'",
                 op.name, device);
    for (const Tensor& input : call.inputs) {
      SAMPAN_CHECK(!input.defined() || !input.is_meta(), NotImplementedError,
                   "a meta tensor has no values to copy to '{}'", device);
    }
    if (recorder == nullptr) {
      // Deferred work may still have to read what is there now.
      for_each_target(call, in_place, [](const Tensor& t) { t.storage()->mutable_data(); });
      kernel.run(call, outputs);
    } else {
      recorder->record(call, outputs, device);
    }
  } else if (recorder != nullptr) {
    recorder->note(call, outputs);
  }
  for_each_target(call, in_place, [](const Tensor& target) {
    target.version().bump();
    target.storage()->writes.bump();
  });
  return outputs;
}

Tensors call(const Call& call) {
  const profiler::Scope profiled("sampan::", call.op.name, call.inputs);
  try {
    if (call.op.autocast != Precision::Keep && state.autocast && call.into == nullptr) {
      return autocast_layer(call, *state.autocast);
    }
    return runs_as_composite(call) ? call.op.composite(call) : run_layers(call);
  } catch (Error& error) {
    error.blame(call.op.name);
    throw;
  }
}

void refuse_undefined(const Op& op, std::string_view parameter) {
  SAMPAN_FAIL(TypeError, "{}: the tensor given as {} is undefined", op.name, parameter);
}

}  // namespace sampan
