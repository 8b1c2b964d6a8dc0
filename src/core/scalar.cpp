#include "sampan/scalar.h"

#include <cmath>
#include <limits>

#include "core/check.h"

namespace sampan {

void Scalar::check_fits(DType dtype) const {
  if (is_symbolic() || sampan::is_complex(dtype)) return;
  SAMPAN_CHECK(imag_ == 0, RuntimeError, "value {} cannot be converted to {}, which is not complex",
               *this, dtype);
  if (is_bits(dtype) && to<double>() == 0) return;  // the one value that means the same in all
  const auto holds = [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, bool>) {
      return true;
    } else if constexpr (std::is_integral_v<T>) {
      // An unsigned type also takes the negatives that wrap into it, as -1 does for a mask.
      constexpr int64_t kHighest = std::numeric_limits<T>::max();
      constexpr int64_t kLowest = -kHighest - (std::is_signed_v<T> ? 1 : 0);
      if (!is_floating() && !is_complex())
        return to<int64_t>() >= kLowest && to<int64_t>() <= kHighest;
      return real_ >= static_cast<double>(kLowest) && real_ < static_cast<double>(kHighest) + 1;
    } else {
      return !std::isfinite(to<double>()) || std::isfinite(static_cast<double>(to<T>()));
    }
  };
  // A Scalar has no integer beyond int64.
  const bool fits = dtype == DType::UInt16 ? holds(std::type_identity<uint16_t>{})
                    : dtype == DType::UInt32
                        ? holds(std::type_identity<uint32_t>{})
                        : visit_dtype(dtype == DType::UInt64 ? DType::Int64 : dtype, holds);
  SAMPAN_CHECK(fits, RuntimeError, "value {} cannot be converted to {} without overflow", *this,
               dtype);
}

std::string Scalar::str() const {
  if (is_complex()) return text("({}{:+}j)", real_, imag_);
  if (is_floating()) return text("{}", real_);
  if (kind_ == Kind::Bool) return integer_ != 0 ? "True" : "False";
  return kind_ == Kind::Size ? size_.str() : std::to_string(integer_);
}

}  // namespace sampan
