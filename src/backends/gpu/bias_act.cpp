#include <array>

#include "backends/gpu/fused.h"
#include "schema/fused.h"

namespace sampan::gpu {
namespace {

/// In the order of ActMethod.
constexpr std::array kFunctions = {Function::Relu, Function::Gelu, Function::GeluTanh,
                                   Function::Silu, Function::Gelu};

/// The part of the last dimension that is activated, and the gate.
std::array<Array, 2> halves(const Array& array, int64_t method, const Array& without_gate = {}) {
  if (!is_gated(static_cast<ActMethod>(method))) return {array, without_gate};
  const int64_t width = array.in_memory() ? array.size(-1) / 2 : 0;
  return {array.narrowed(-1, 0, width), array.narrowed(-1, width, width)};
}

template <class Args>
Launch launch_of(const char* name, const Args& a, DType dtype,
                 SmallVector<Launch::Named, 12> arrays) {
  const auto [x, gate] = halves(a.input, a.method, Array::number(1));
  const auto [scales, gate_scales] = halves(or_one(a.scales), a.method, Array::number(1));
  const auto [bias, gate_bias] = halves(a.bias, a.method);
  arrays.append({{"x", x},
                 {"gate", gate},
                 {"scales", scales},
                 {"gate_scales", gate_scales},
                 {"bias", bias},
                 {"gate_bias", gate_bias},
                 {"shift", a.shift},
                 {"smooth", or_one(a.smooth)}});
  Launch launch("activation fused", name, kernel_dtype(dtype), x.sizes, arrays);
  launch.option("function", kFunctions.at(a.method));
  return launch;
}

void run_forward(const op::RawBiasAct& a, Outputs out) {
  Launch launch = launch_of("bias_act", a, a.dtype, {{"out", out[0]}});
  with_quantizer(launch, Quantizer::of(a)).run_elementwise();
}

void run_backward(const op::RawBiasActBackward& a, Outputs out) {
  const DType compute = kernel_dtype(a.grad.dtype());
  const bool adds_up = a.for_scales || a.for_bias;
  const bool is_direct =
      a.for_input && !a.scales.defined() && (!adds_up || out[0].dtype() == compute);
  Array inner = is_direct ? Array(out[0]) : Array();
  if (!is_direct && (adds_up || a.for_input)) inner = Array::temporary(a.input.extents(), compute);
  const Array shifted = a.for_smooth ? Array::temporary(a.grad.extents(), compute) : Array();
  const auto [first, second] = halves(inner, a.method);
  launch_of("bias_act_backward", a, compute,
            {{"grad", a.grad}, {"out", first}, {"gate_grad", second}, {"shifted", shifted}})
      .run_elementwise();
  if (a.for_input && !is_direct) apply(Function::Mul, compute, out[0], {inner, or_one(a.scales)});
  add_up_rows(out[1], {Fold::Sum, compute, inner, {}, a.input});
  add_up_rows(out[2], {Fold::Sum, compute, inner});
  add_up_rows(out[3], {Fold::Sum, compute, a.grad, {}, a.smooth});
  add_up_rows(out[4], {Fold::Sum, compute, a.grad, {}, shifted});
}

}  // namespace

SAMPAN_GPU_KERNEL(RawBiasAct, run_forward);
SAMPAN_GPU_KERNEL(RawBiasActBackward, run_backward);

}  // namespace sampan::gpu
