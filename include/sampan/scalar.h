#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "sampan/dtype.h"
#include "sampan/symint.h"

namespace sampan {

/// A number as Python passes it: a bool, an integer (possibly a symbolic size), a double or a
/// complex number.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <std::integral T>
  constexpr Scalar(T value)
      : integer_(static_cast<int64_t>(value)),
        kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer) {}
  constexpr Scalar(double value) : real_(value), kind_(Kind::Real) {}
  constexpr Scalar(SymInt size) : size_(size), kind_(Kind::Size) {}
  constexpr Scalar(Complex<double> value)
      : real_(value.real), imag_(value.imag), kind_(Kind::Complex) {}

  /// Bool, Int64, Float64 or Complex128.
  DType dtype() const {
    if (kind_ == Kind::Complex) return DType::Complex128;
    if (kind_ == Kind::Real) return DType::Float64;
    return kind_ == Kind::Bool ? DType::Bool : DType::Int64;
  }
  bool is_floating() const { return kind_ == Kind::Real; }
  bool is_complex() const { return kind_ == Kind::Complex; }
  Complex<double> to_complex() const { return {is_complex() ? real_ : to<double>(), imag_}; }
  bool is_symbolic() const { return kind_ == Kind::Size && size_.is_symbolic(); }
  SymInt size() const { return kind_ == Kind::Size ? size_ : SymInt(to<int64_t>()); }

  /// Converts as static_cast does; check_fits() first where the value may be out of range.
  template <class T>
  T to() const {
    if constexpr (std::same_as<T, Half> || std::same_as<T, BFloat16>) {
      return T(to<float>());
    } else {
      if (imag_ != 0) check_fits(DType::Float64);
      if (kind_ == Kind::Real || kind_ == Kind::Complex) return static_cast<T>(real_);
      return static_cast<T>(kind_ == Kind::Size ? size_.value() : integer_);
    }
  }

  /// Throws if `dtype` cannot hold the value.
  void check_fits(DType dtype) const;
  std::string str() const;

 private:
  enum class Kind : uint8_t { Bool, Integer, Real, Size, Complex };

  union {
    int64_t integer_;
    double real_;
    SymInt size_;
  };
  double imag_ = 0;
  Kind kind_;
};

}  // namespace sampan
