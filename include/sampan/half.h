#pragma once

#include <bit>
#include <cstdint>

namespace sampan {

/// IEEE binary16, as a storage format: arithmetic converts to float. Rounds to nearest, even.
struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value) {
    const uint32_t raw = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = raw & 0x7fffffffU;
    uint32_t half = 0;
    if (magnitude >= 0x47800000U) {  // 2^16 and beyond
      half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Subnormal: floats next to 0.5 are 2^-24 apart, so the addition does the rounding.
      half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      half = (magnitude - (112U << 23U) + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<uint16_t>(half | ((raw >> 16U) & 0x8000U));
  }
  operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t raw = (magnitude << 13U) + (112U << 23U);
    if (magnitude >= 0x7c00U) raw |= 0x7f800000U;
    if (magnitude < 0x400U) raw = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(raw | ((bits & 0x8000U) << 16U));
  }
};

/// The upper half of a float, as a storage format. Rounds to nearest, even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const uint32_t raw = std::bit_cast<uint32_t>(value);
    const bool is_nan = (raw & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : (raw + 0x7fffU + ((raw >> 16U) & 1U)) >> 16U);
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }
};

}  // namespace sampan
