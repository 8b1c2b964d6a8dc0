#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string>

#include "sampan/small_vector.h"

namespace sampan {

/// A size: an int64, or the name of a symbolic expression (see core/symbolic.h). It never converts
/// implicitly, so a shape rule cannot lose a symbol by accident. Arithmetic that overflows throws.
class SymInt {
 public:
  /// The lowest 2^32 bit patterns name expressions, and cannot be used as numbers.
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min() + (int64_t{1} << 32);

  constexpr SymInt() = default;
  template <std::integral T>
  constexpr SymInt(T value) : bits_(static_cast<int64_t>(value)) {
    if (is_symbolic()) overflow();
  }

  constexpr bool is_symbolic() const { return bits_ < kLowest; }

  /// The number. A symbolic size gives its example's, and records a guard that pins it there.
  int64_t value() const { return is_symbolic() ? pin() : bits_; }

  /// Whether the two are equal whatever the symbols stand for. Records no guard, so it suits
  /// shortcuts that are only an optimisation.
  constexpr bool same_as(SymInt other) const { return bits_ == other.bits_; }

  std::string str() const;

  friend SymInt operator+(SymInt a, SymInt b) {
    SymInt r;
    return a.mixes(b) || __builtin_add_overflow(a.bits_, b.bits_, &r.bits_) || r.is_symbolic()
               ? combine(a, '+', b)
               : r;
  }
  friend SymInt operator-(SymInt a, SymInt b) {
    SymInt r;
    return a.mixes(b) || __builtin_sub_overflow(a.bits_, b.bits_, &r.bits_) || r.is_symbolic()
               ? combine(a, '-', b)
               : r;
  }
  friend SymInt operator*(SymInt a, SymInt b) {
    SymInt r;
    return a.mixes(b) || __builtin_mul_overflow(a.bits_, b.bits_, &r.bits_) || r.is_symbolic()
               ? combine(a, '*', b)
               : r;
  }
  /// Rounds down, as Python's `//` does.
  friend SymInt operator/(SymInt a, SymInt b) {
    return a.bits_ >= 0 && b.bits_ > 0 ? SymInt(a.bits_ / b.bits_) : combine(a, '/', b);
  }
  friend SymInt operator%(SymInt a, SymInt b) { return a - a / b * b; }
  SymInt operator-() const { return 0 - *this; }
  SymInt& operator+=(SymInt other) { return *this = *this + other; }
  SymInt& operator-=(SymInt other) { return *this = *this - other; }
  SymInt& operator*=(SymInt other) { return *this = *this * other; }

  friend bool operator==(SymInt a, SymInt b) {
    return a.same_as(b) || (a.mixes(b) && decide(a, '=', b));
  }
  friend bool operator<(SymInt a, SymInt b) {
    return a.mixes(b) ? decide(a, '<', b) : a.bits_ < b.bits_;
  }
  friend bool operator>(SymInt a, SymInt b) { return b < a; }
  friend bool operator<=(SymInt a, SymInt b) { return !(b < a); }
  friend bool operator>=(SymInt a, SymInt b) { return !(a < b); }

 private:
  friend struct Expressions;

  constexpr bool mixes(SymInt other) const { return is_symbolic() || other.is_symbolic(); }
  [[noreturn]] static void overflow();
  static SymInt combine(SymInt a, char operation, SymInt b);
  /// Every comparison of a symbolic size comes here, which answers it and records the guard.
  static bool decide(SymInt a, char relation, SymInt b);
  int64_t pin() const;

  int64_t bits_ = 0;
};

using Shape = SmallVector<SymInt, 5>;
using ShapeRef = Span<SymInt>;
using Ints = SmallVector<int64_t, 5>;
using IntRef = Span<int64_t>;

/// Sizes that are known to be numbers, as a kernel's are, seen as int64 without a copy.
inline IntRef concrete(ShapeRef sizes) {
  return {reinterpret_cast<const int64_t*>(sizes.data()), sizes.size()};
}

inline Shape to_shape(IntRef sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.emplace_back(size);
  return shape;
}

inline SymInt product(ShapeRef sizes) {
  SymInt total = 1;
  for (const SymInt size : sizes) total *= size;
  return total;
}

}  // namespace sampan
