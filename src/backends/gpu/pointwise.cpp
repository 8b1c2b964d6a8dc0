#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/gpu/formula.h"
#include "backends/gpu/kernel.h"
#include "core/activation.h"
#include "schema/activation.h"
#include "schema/arithmetic.h"
#include "schema/complex.h"
#include "schema/elementary.h"
#include "schema/logic.h"
#include "schema/sampling.h"
#include "schema/special.h"
#include "schema/unary.h"

namespace sampan::gpu {
namespace {

using F = Function;

struct Entry {
  const Op* op;
  Function function;
  /// How many of the first attributes it reads.
  size_t attrs = 0;
};

// clang-format off
constexpr Entry kEntries[] = {
    {&op::Add::op, F::Add}, {&op::Sub::op, F::Sub}, {&op::Mul::op, F::Mul},
    {&op::TrueDivide::op, F::Divide}, {&op::FloorDivide::op, F::FloorDivide},
    {&op::RawTruncDivide::op, F::TruncDivide}, {&op::Remainder::op, F::Remainder},
    {&op::Fmod::op, F::Fmod}, {&op::RawPow::op, F::Pow}, {&op::Maximum::op, F::Maximum},
    {&op::Minimum::op, F::Minimum}, {&op::RawClamp::op, F::Clamp}, {&op::Where::op, F::Where},
    {&op::Eq::op, F::Eq}, {&op::Ne::op, F::Ne}, {&op::Lt::op, F::Lt}, {&op::Le::op, F::Le},
    {&op::BitwiseNot::op, F::BitwiseNot}, {&op::BitwiseAnd::op, F::BitwiseAnd},
    {&op::BitwiseOr::op, F::BitwiseOr}, {&op::BitwiseXor::op, F::BitwiseXor},
    {&op::BitwiseLeftShift::op, F::LeftShift}, {&op::BitwiseRightShift::op, F::RightShift},
    {&op::Neg::op, F::Neg}, {&op::Abs::op, F::Abs}, {&op::RawAngle::op, F::Angle},
    {&op::Sign::op, F::Sign}, {&op::Floor::op, F::Floor}, {&op::Ceil::op, F::Ceil},
    {&op::Trunc::op, F::Trunc}, {&op::Round::op, F::Round}, {&op::Exp::op, F::Exp},
    {&op::Expm1::op, F::Expm1}, {&op::Log::op, F::Log}, {&op::Log1p::op, F::Log1p},
    {&op::Sqrt::op, F::Sqrt}, {&op::Rsqrt::op, F::Rsqrt}, {&op::Reciprocal::op, F::Reciprocal},
    {&op::Sin::op, F::Sin}, {&op::Cos::op, F::Cos}, {&op::Erf::op, F::Erf}, {&op::Erfc::op, F::Erfc},
    {&op::Tan::op, F::Tan}, {&op::Asin::op, F::Asin}, {&op::Acos::op, F::Acos},
    {&op::Atan::op, F::Atan}, {&op::Sinh::op, F::Sinh}, {&op::Cosh::op, F::Cosh},
    {&op::Asinh::op, F::Asinh}, {&op::Acosh::op, F::Acosh}, {&op::Atanh::op, F::Atanh},
    {&op::Exp2::op, F::Exp2}, {&op::Log2::op, F::Log2}, {&op::Log10::op, F::Log10},
    {&op::Lgamma::op, F::Lgamma}, {&op::Atan2::op, F::Atan2}, {&op::Hypot::op, F::Hypot},
    {&op::Copysign::op, F::Copysign}, {&op::Gcd::op, F::Gcd},
    {&op::Relu::op, F::Relu}, {&op::Sigmoid::op, F::Sigmoid}, {&op::Tanh::op, F::Tanh},
    {&op::Silu::op, F::Silu}, {&op::Gelu::op, F::Gelu}, {&op::LeakyRelu::op, F::LeakyRelu, 1},
    {&op::Elu::op, F::Elu, 1}, {&op::Softplus::op, F::Softplus, 2}, {&op::Hardtanh::op, F::Clamp, 2},
    {&op::Hardsigmoid::op, F::Hardsigmoid}, {&op::Hardswish::op, F::Hardswish},
    {&op::RawMaskOutside::op, F::MaskOutside, 2}, {&op::RawActivationDerivative::op, F::Copy},
    {&op::Digamma::op, F::Digamma}, {&op::SpecialZeta::op, F::Zeta}, {&op::Igamma::op, F::GammaBelow},
    {&op::Igammac::op, F::GammaAbove}, {&op::RawGammaSlope::op, F::GammaSlope},
    {&op::Erfinv::op, F::InverseErf}, {&op::SpecialErfcx::op, F::ScaledErfc},
    {&op::SpecialNdtri::op, F::NormalQuantile}, {&op::I0::op, F::BesselI0},
    {&op::SpecialI1::op, F::BesselI1}, {&op::SpecialI0e::op, F::ScaledBesselI0},
    {&op::SpecialI1e::op, F::ScaledBesselI1}, {&op::SpecialBesselJ0::op, F::BesselJ0},
    {&op::SpecialBesselJ1::op, F::BesselJ1}, {&op::SpecialBesselY0::op, F::BesselY0},
    {&op::SpecialBesselY1::op, F::BesselY1},
    {&op::SpecialScaledModifiedBesselK0::op, F::ScaledBesselK0},
    {&op::SpecialScaledModifiedBesselK1::op, F::ScaledBesselK1},
    {&op::SpecialAiryAi::op, F::AiryAi}, {&op::RawAirySlope::op, F::AirySlope}};
// clang-format on

/// In the order of Activation.
constexpr std::array<Function, kActivationCount> kActivations = {
    F::Sigmoid,   F::Tanh,      F::Silu, F::Gelu,    F::GeluTanh,
    F::Hardswish, F::LeakyRelu, F::Elu,  F::Softplus};

const Entry* find_entry(const Op& op) { return std::ranges::find(kEntries, &op, &Entry::op); }

/// The dtype that the operands of an operation with a bool result meet in. Integers are compared
/// with a real number exactly, in whichever type holds that number.
DType comparison_dtype(Span<Tensor> inputs) {
  const DType dtype = result_type(inputs);
  if (!is_floating(dtype)) return dtype;
  bool whole = true;
  for (const Tensor& input : inputs) {
    if (!is_floating(input.dtype())) continue;
    if (!input.is_number()) return dtype;
    const auto value = input.item().to<double>();
    whole = whole && value == std::trunc(value) && std::abs(value) < 0x1p63;
  }
  return whole ? DType::Int64 : DType::Float64;
}

/// Rounded first, a tensor equals the number that it was filled with.
Array rounded(const Array& x, DType dtype) {
  if (x.in_memory()) return x.dtype() == dtype ? x : x.converted(dtype);
  const Complex<double> z = x.value.to_complex();
  if (is_complex(dtype)) {
    return Array::number(Complex<double>{static_cast<float>(z.real), static_cast<float>(z.imag)});
  }
  return Array::number(dtype == DType::Float16 ? static_cast<double>(x.value.to<Half>())
                                               : static_cast<double>(x.value.to<BFloat16>()));
}

void run_pointwise(const Call& call, Outputs out) {
  const Formula formula = formula_of(call.op, call.attrs, out[0].dtype());
  const bool compares = out[0].dtype() == DType::Bool;
  DType dtype = compares ? comparison_dtype(call.inputs) : out[0].dtype();
  if (is_complex(call.inputs[0].dtype()) && !is_complex(dtype)) dtype = call.inputs[0].dtype();
  SmallVector<Array, 4> inputs;
  for (const Tensor& input : call.inputs) {
    const bool rounds = is_half(dtype) ? compares : dtype == DType::Complex64 && input.dim() == 0;
    inputs.push_back(rounds ? rounded(input, dtype) : Array(input));
  }
  for (const size_t i : formula.attrs) inputs.push_back(Array::number(call.attrs[i].as<Scalar>()));
  apply(formula.function, is_complex(dtype) ? DType::Complex128 : kernel_dtype(dtype), out[0],
        inputs);
}

[[maybe_unused]] const bool kRegistered = std::ranges::all_of(
    kEntries, [](const Entry& entry) { return add_kernel(*entry.op, {run_pointwise}); });

}  // namespace

bool has_formula(const Op& op) {
  const Entry* entry = find_entry(op);
  return entry != std::end(kEntries) && !is_special(entry->function);
}

Formula formula_of(const Op& op, Span<Attr> attrs, DType result) {
  if (&op == &op::RawActivationDerivative::op) {
    return {derivative_of(kActivations.at(attrs[2].as<size_t>()), attrs[0].as<int64_t>()), {1}};
  }
  const Entry& entry = *find_entry(op);
  if (entry.function == F::Add || entry.function == F::Sub) {
    const Complex<double> alpha = attrs[0].as<Scalar>().to_complex();
    if (alpha.real != 1 || alpha.imag != 0) {
      return {entry.function == F::Add ? F::AddScaled : F::SubScaled, {0}};
    }
  }
  if (entry.function == F::Gelu && attrs[0].as<std::string_view>() == "tanh") return {F::GeluTanh};
  if (entry.function == F::BitwiseNot && result == DType::Bool) return {F::LogicalNot};
  Formula formula{entry.function};
  for (size_t i = 0; i < entry.attrs; ++i) formula.attrs.push_back(i);
  return formula;
}

void apply(Function function, DType compute, const Array& out, Span<Array> inputs) {
  Launch::Named arrays[] = {{"out", out}, {"a", {}}, {"b", {}}, {"c", {}}, {"d", {}}};
  int64_t imaginary[4] = {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    arrays[i + 1].array = inputs[i];
    imaginary[i] = std::bit_cast<int64_t>(inputs[i].value.to_complex().imag);
  }
  if (is_complex(compute)) {
    Launch launch("complex", "complex", DType::Complex128, out.sizes, arrays);
    launch.option("function", function).integers("imaginary", imaginary).run_elementwise(false);
  } else if (is_special(function)) {
    Launch launch("special transcendental", "transcendental", DType::Float64, out.sizes,
                  Span<Launch::Named>(arrays).first(3));
    launch.option("function", function).run_elementwise(false);
  } else {
    Launch launch("activation pointwise", "pointwise", compute, out.sizes, arrays);
    launch.option("function", function).run_elementwise();
  }
}

void copy(const Array& to, const Array& from) {
  const DType source = from.dtype();
  if (is_complex(source) || is_complex(to.dtype())) {
    return apply(F::Copy, DType::Complex128, to, from);
  }
  if (to.element == from.element) {
    return apply(F::Copy, DType::Int64, to.as_integers(), from.as_integers());
  }
  // A number that is on its way to a narrow type needs no doubles.
  const bool narrows = !from.in_memory() && is_floating(source) && is_floating(to.dtype());
  apply(F::Copy, kernel_dtype(narrows ? to.dtype() : source), to, from);
}

}  // namespace sampan::gpu
