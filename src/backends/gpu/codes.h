// The enumerations that the host and the kernels share.
#pragma once

#include <cstdint>
#include <string_view>

#include "sampan/dtype.h"

#define SAMPAN_SHARED_ENUM(Name, ...)        \
  enum class Name : int64_t { __VA_ARGS__ }; \
  inline constexpr std::string_view k##Name##Text = "enum { " #__VA_ARGS__ " };\n"

namespace sampan::gpu {

/// What an array holds. The last four have no memory: an absent array reads as 0, a real or whole
/// number is the same everywhere, and a position is the element's own offset.
SAMPAN_SHARED_ENUM(Element, Bool, UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32,
                   Float64, Complex64, Complex128, Absent, RealNumber, WholeNumber, Position);
static_assert(static_cast<int>(Element::Complex128) == static_cast<int>(DType::Complex128));

/// The functions of pointwise.cl, complex.cl and transcendental.cl.
SAMPAN_SHARED_ENUM(Function, Copy, Conjugate, NegatedConjugate, Add, AddScaled, Sub, SubScaled, Mul,
                   Divide, FloorDivide, TruncDivide, Remainder, Fmod, Pow, Maximum, Minimum, Clamp,
                   Where, Eq, Ne, Lt, Le, LogicalNot, BitwiseNot, BitwiseAnd, BitwiseOr, BitwiseXor,
                   LeftShift, RightShift, Neg, Abs, Angle, Sign, Floor, Ceil, Trunc, Round, Exp,
                   Expm1, Log, Log1p, Sqrt, Rsqrt, Reciprocal, Sin, Cos, Erf, Erfc, Relu, Sigmoid,
                   Tanh, Silu, Gelu, GeluTanh, LeakyRelu, Elu, Softplus, Hardsigmoid, Hardswish,
                   MaskOutside, LogLoss, LogitLoss, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh,
                   Atanh, Exp2, Log2, Log10, Lgamma, Atan2, Hypot, Copysign, Gcd, Digamma, Zeta,
                   GammaBelow, GammaAbove, GammaSlope, InverseErf, ScaledErfc, NormalQuantile,
                   BesselI0, BesselI1, ScaledBesselI0, ScaledBesselI1, ScaledBesselK0,
                   ScaledBesselK1, AiryAi, AirySlope, BesselJ0, BesselJ1, BesselY0, BesselY1);

/// These compute in float64, and are too long to be part of a fused loop.
constexpr bool is_special(Function function) {
  return function >= Function::Digamma && function <= Function::BesselY1;
}

/// `scale` times a derivative of an activation, as a function of (input, scale, parameter).
constexpr Function derivative_of(Function activation, int64_t order) {
  return static_cast<Function>(static_cast<int64_t>(activation) + 256 * order);
}

/// How reduce.cl combines elements. First is the least position at which x is the center, or NaN.
SAMPAN_SHARED_ENUM(Fold, Sum, NanSum, Squares, Product, Largest, Smallest, First);

/// What random.cl draws. An open fraction is strictly between 0 and 1.
SAMPAN_SHARED_ENUM(Draw, Uniform, Gaussian, OpenFraction, Dropout, Mask, Integers);

}  // namespace sampan::gpu
