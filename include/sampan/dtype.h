#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "sampan/half.h"

namespace sampan {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Bits1x8,
  Bits2x4,
  Bits4x2,
  Bits8,
  Bits16,
  UInt16,
  UInt32,
  UInt64,
};
inline constexpr size_t kDTypeCount = 20;
/// The dtypes up to Float64, whose elements are real numbers.
inline constexpr size_t kRealDTypeCount = 10;

/// Promotion only moves up this order. Bits are containers that take no arithmetic and never
/// promote. The unsigned integers wider than a byte are among them, but can be converted.
enum class Category : uint8_t { Bool, Integer, Floating, Complex, Bits };

/// An element of a complex tensor, laid out as std::complex is.
template <class T>
struct Complex {
  T real;
  T imag;
};

struct DTypeInfo {
  std::string_view name;
  uint8_t itemsize;
  Category category;
};

inline constexpr DTypeInfo kDTypes[kDTypeCount] = {
    {"bool", 1, Category::Bool},         {"uint8", 1, Category::Integer},
    {"int8", 1, Category::Integer},      {"int16", 2, Category::Integer},
    {"int32", 4, Category::Integer},     {"int64", 8, Category::Integer},
    {"float16", 2, Category::Floating},  {"bfloat16", 2, Category::Floating},
    {"float32", 4, Category::Floating},  {"float64", 8, Category::Floating},
    {"complex64", 8, Category::Complex}, {"complex128", 16, Category::Complex},
    {"bits1x8", 1, Category::Bits},      {"bits2x4", 1, Category::Bits},
    {"bits4x2", 1, Category::Bits},      {"bits8", 1, Category::Bits},
    {"bits16", 2, Category::Bits},       {"uint16", 2, Category::Bits},
    {"uint32", 4, Category::Bits},       {"uint64", 8, Category::Bits},
};

constexpr std::string_view name(DType t) { return kDTypes[static_cast<size_t>(t)].name; }
constexpr int64_t itemsize(DType t) { return kDTypes[static_cast<size_t>(t)].itemsize; }
constexpr Category category(DType t) { return kDTypes[static_cast<size_t>(t)].category; }
constexpr bool is_floating(DType t) { return category(t) == Category::Floating; }
constexpr bool is_integer(DType t) { return category(t) == Category::Integer; }
constexpr bool is_complex(DType t) { return category(t) == Category::Complex; }
constexpr bool is_bits(DType t) { return category(t) == Category::Bits; }
constexpr bool is_wide_unsigned(DType t) { return t >= DType::UInt16; }
/// Floating or complex: the dtypes that can carry a gradient.
constexpr bool is_inexact(DType t) { return is_floating(t) || is_complex(t); }
constexpr bool is_half(DType t) { return t == DType::Float16 || t == DType::BFloat16; }

/// The dtype that arithmetic on `t` runs in: float32 for the half types, else `t`.
constexpr DType compute_dtype(DType t) { return is_half(t) ? DType::Float32 : t; }

/// The dtype of a complex dtype's parts; any other is its own.
constexpr DType real_dtype(DType t) {
  if (!is_complex(t)) return t;
  return t == DType::Complex64 ? DType::Float32 : DType::Float64;
}

/// The smallest complex dtype that holds a floating or complex one.
constexpr DType complex_dtype(DType t) {
  return real_dtype(t) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

/// Whether a result of dtype `from` may be stored in place in a tensor of dtype `to`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

/// The smallest dtype of the higher category that holds both.
DType promote_types(DType a, DType b);

/// The dtype of floating-point tensors made with none given: float32 unless changed.
DType get_default_dtype();
void set_default_dtype(DType dtype);

[[noreturn]] void refuse_unreal(DType dtype);

/// Returns `f(std::type_identity<T>{})` for the element type T of `dtype`, which must be real.
template <class F>
constexpr decltype(auto) visit_dtype(DType dtype, F&& f) {
  // clang-format off
  switch (dtype) {
    case DType::Bool: return f(std::type_identity<bool>{});
    case DType::UInt8: return f(std::type_identity<uint8_t>{});
    case DType::Int8: return f(std::type_identity<int8_t>{});
    case DType::Int16: return f(std::type_identity<int16_t>{});
    case DType::Int32: return f(std::type_identity<int32_t>{});
    case DType::Int64: return f(std::type_identity<int64_t>{});
    case DType::Float16: return f(std::type_identity<Half>{});
    case DType::BFloat16: return f(std::type_identity<BFloat16>{});
    case DType::Float32: return f(std::type_identity<float>{});
    case DType::Float64: break;
    default: refuse_unreal(dtype);
  }
  // clang-format on
  return f(std::type_identity<double>{});
}

/// The dtype whose elements have type T.
template <class T>
inline constexpr DType kDTypeOf = [] {
  const auto is_t = []<class U>(std::type_identity<U>) { return std::is_same_v<T, U>; };
  size_t i = 0;
  while (!visit_dtype(static_cast<DType>(i), is_t)) ++i;
  return static_cast<DType>(i);
}();
template <class T>
inline constexpr DType kDTypeOf<Complex<T>> = complex_dtype(kDTypeOf<T>);

}  // namespace sampan
