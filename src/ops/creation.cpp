#include "schema/creation.h"

#include <cmath>

#include "ops/batch.h"
#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

/// Only a transform has any use for the tensor that a new one is like.
Tensor for_transforms(const Tensor& like) {
  return like.defined() && like.impl().wrapping ? like : Tensor();
}

Tensor filled(const Layout& layout, Scalar value, Device device, const Tensor& like = {}) {
  if (is_wide_unsigned(layout.dtype)) {
    value.check_fits(layout.dtype);
    value = value.to<int64_t>();
  }
  return _full(layout.shape, layout.strides, value, layout.dtype, device, for_transforms(like));
}

Tensor unfilled(const Layout& layout, Device device, const Tensor& like = {}) {
  return _empty(layout.shape, layout.strides, layout.dtype, device, for_transforms(like));
}

Layout repeated(const Batch& batch, ShapeRef size, ShapeRef stride, DType dtype) {
  Layout layout(batch.prefixed(size), stride, dtype);
  layout.strides.insert(0, product(size));
  return layout;
}

Layouts described(ShapeRef size, ShapeRef stride, DType dtype) {
  SAMPAN_CHECK(size.size() == stride.size(), RuntimeError,
               "shape {} and strides {} differ in length", size, stride);
  return {Layout(size, stride, dtype)};
}

/// The number of steps from `start` that stay short of `end`.
SymInt count_steps(Scalar start, Scalar end, Scalar step) {
  SAMPAN_CHECK(step.is_symbolic() || step.to<double>() != 0, RuntimeError, "step must be nonzero");
  const auto require_order = [&](bool ordered) {
    SAMPAN_CHECK(ordered, RuntimeError, "steps of {} do not lead from {} to {}", step, start, end);
  };
  if (!start.is_floating() && !end.is_floating() && !step.is_floating()) {
    const SymInt gap = end.size() - start.size();
    require_order(step.size() > 0 ? gap >= 0 : gap <= 0);
    return -(-gap / step.size());
  }
  const double steps = (end.to<double>() - start.to<double>()) / step.to<double>();
  require_order(steps >= 0 && steps < 0x1p62);
  return static_cast<int64_t>(std::ceil(steps));
}

}  // namespace

Layouts RawEmpty::infer() const { return described(size, stride, dtype); }

Layouts RawFull::infer() const {
  value.check_fits(dtype);
  return described(size, stride, dtype);
}

Tensors RawEmpty::batched(const Batch& batch) const {
  return {unfilled(repeated(batch, size, stride, dtype), device, like)};
}

Tensors RawFull::batched(const Batch& batch) const {
  return {filled(repeated(batch, size, stride, dtype), value, device, like)};
}

Layouts RawIota::infer() const { return {Layout(length, DType::Int64)}; }

Tensor Empty::composite() const {
  return unfilled(dense_layout(size, memory_format, dtype.value_or(get_default_dtype())),
                  device.value_or(kCpu));
}

Tensor Zeros::composite() const { return full(size, 0.0, dtype, device); }
Tensor Ones::composite() const { return full(size, 1.0, dtype, device); }

Tensor Full::composite() const {
  const DType implied = result_type(Tensor::number(fill_value));
  return filled({size, dtype.value_or(implied)}, fill_value, device.value_or(kCpu));
}

Tensor EmptyLike::composite() const {
  return unfilled(layout_like(input, dtype.value_or(input.dtype()), memory_format),
                  device.value_or(input.device()), input);
}

Tensor ZerosLike::composite() const { return full_like(input, 0, dtype, device, memory_format); }
Tensor OnesLike::composite() const { return full_like(input, 1, dtype, device, memory_format); }

Tensor FullLike::composite() const {
  return filled(layout_like(input, dtype.value_or(input.dtype()), memory_format), fill_value,
                device.value_or(input.device()), input);
}

Tensor NewEmpty::composite() const {
  return unfilled({size, dtype.value_or(input.dtype())}, device.value_or(input.device()), input);
}

Tensor NewZeros::composite() const { return new_full(input, size, 0, dtype, device); }
Tensor NewOnes::composite() const { return new_full(input, size, 1, dtype, device); }

Tensor NewFull::composite() const {
  return filled({size, dtype.value_or(input.dtype())}, fill_value, device.value_or(input.device()),
                input);
}

Tensor Arange::composite() const { return arange(0, end, 1, dtype, device); }

Tensor ArangeStart::composite() const {
  const bool fractional = start.is_floating() || end.is_floating() || step.is_floating();
  const DType wanted = dtype.value_or(fractional ? get_default_dtype() : DType::Int64);
  SAMPAN_CHECK(wanted != DType::Bool, RuntimeError, "cannot count in bool");
  Tensor values = _iota(count_steps(start, end, step), device.value_or(kCpu));
  if (fractional) values = to(values, DType::Float64);
  const auto is = [](Scalar s, double value) {
    return !s.is_symbolic() && s.to<double>() == value;
  };
  if (!is(step, 1)) values = values * step;
  if (!is(start, 0)) values = values + start;
  return to(values, wanted);
}

Tensor Linspace::composite() const {
  SAMPAN_CHECK(steps >= 0, RuntimeError, "steps cannot be negative, but it is {}", steps);
  if (start.is_complex() || end.is_complex()) {
    const DType pairs = dtype.value_or(complex_dtype(get_default_dtype()));
    SAMPAN_CHECK(is_complex(pairs), RuntimeError, "complex ends do not fit {}", pairs);
    const auto [from, to] = std::pair(start.to_complex(), end.to_complex());
    return complex(linspace(from.real, to.real, steps, real_dtype(pairs), device),
                   linspace(from.imag, to.imag, steps, real_dtype(pairs), device));
  }
  const DType wanted = dtype.value_or(get_default_dtype());
  if (steps <= 1) return full(steps, start, wanted, device);
  const Tensor index = arange(steps, DType::Float64, device);
  const Tensor step = new_full(index, {}, end.to<double>() - start.to<double>()) / (steps - 1);
  // Count from the nearer end, so that both ends are exact.
  const Tensor values =
      where(lt(index, steps / 2), index * step + start, (index - (steps - 1)) * step + end);
  return to(values, wanted);
}

Tensor Eye::composite() const {
  SAMPAN_CHECK(n >= 0 && m.value_or(n) >= 0, RuntimeError, "sizes {} and {} cannot be negative", n,
               m.value_or(n));
  const Device place = device.value_or(kCpu);
  const Tensor on_diagonal = eq(unsqueeze(_iota(n, place), 1), _iota(m.value_or(n), place));
  return to(on_diagonal, dtype.value_or(get_default_dtype()));
}

}  // namespace sampan::op
