#include "sampan/dtype.h"

#include <algorithm>
#include <atomic>

#include "core/check.h"
#include "sampan/tensor.h"

namespace sampan {
namespace {

std::atomic<DType> default_dtype = DType::Float32;

}  // namespace

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (is_wide_unsigned(high) && is_inexact(low)) return low;
  if (is_wide_unsigned(high) && low == DType::Bool) return high;
  SAMPAN_CHECK(low == high || !is_bits(high), RuntimeError, "{} and {} do not promote", a, b);
  if (low == DType::Float64 && high == DType::Complex64) return DType::Complex128;
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

void refuse_unreal(DType dtype) { SAMPAN_FAIL(RuntimeError, "{} is not supported", dtype); }

DType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  SAMPAN_CHECK(is_floating(dtype), TypeError,
               "set_default_dtype: expected a floating-point dtype, but got {}", dtype);
  default_dtype.store(dtype, std::memory_order_relaxed);
}

DType result_type(Span<Tensor> tensors) {
  // Bool promotes to anything, so it serves as "none of this sort yet".
  DType dimensioned = DType::Bool;
  DType zero_dim = DType::Bool;
  DType number = DType::Bool;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    if (tensor.is_number()) {
      DType dtype = is_inexact(tensor.dtype()) ? get_default_dtype() : tensor.dtype();
      if (is_complex(tensor.dtype())) dtype = complex_dtype(dtype);
      number = std::max(number, dtype);
    } else {
      DType& sort = tensor.dim() > 0 ? dimensioned : zero_dim;
      sort = promote_types(sort, tensor.dtype());
    }
  }
  const auto prefer = [](DType strong, DType weak) {
    if (is_complex(weak) && is_floating(strong)) return complex_dtype(strong);
    const auto kind = [](DType t) { return is_wide_unsigned(t) ? Category::Integer : category(t); };
    return kind(weak) > kind(strong) ? weak : strong;
  };
  return prefer(dimensioned, prefer(zero_dim, number));
}

}  // namespace sampan
