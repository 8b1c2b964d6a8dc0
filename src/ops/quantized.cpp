#include "schema/quantized.h"

#include "ops/rules.h"

#include "sampan/ops/reduction.h"
#include "schema/matrix.h"

namespace sampan::op {
namespace {

void check_bits(int64_t bits) {
  SAMPAN_CHECK(bits == 4 || bits == 8, ValueError, "bits must be 4 or 8, but it is {}", bits);
}

SymInt group_length(const Tensor& codes, int64_t bits) { return codes.size(2) * (8 / bits); }

void check_codes(const Tensor& codes, const Tensor& scales, int64_t bits, const SymInt& columns) {
  check_bits(bits);
  require_floating(scales, "scales");
  SAMPAN_CHECK(codes.dtype() == DType::Int8 && codes.dim() == 3 &&
                   scales.shape() == codes.shape().drop_last(1),
               RuntimeError,
               "expected int8 codes of shape (rows, groups, bytes) and a scale for each group, but "
               "got {} codes of shape {} and scales of shape {}",
               codes.dtype(), codes.shape(), scales.shape());
  SAMPAN_CHECK(columns >= 0 && columns <= codes.size(1) * group_length(codes, bits), RuntimeError,
               "{}-bit codes of shape {} do not hold {} features", bits, codes.shape(), columns);
}

/// Zeros fill the last dimension up to whole groups, which become a dimension of their own.
Tensor in_groups(const Tensor& matrix, const SymInt& groups, const SymInt& length) {
  const Tensor zeros = new_zeros(matrix, {matrix.size(0), groups * length - matrix.size(1)});
  return reshape(cat({matrix, zeros}, 1), {matrix.size(0), groups, length});
}

Tensor unpacked(const Tensor& codes, int64_t bits, DType dtype) {
  Tensor bytes = to(codes, dtype);
  if (bits == 8) return bytes;
  const Tensor high = floor(bytes / 16);
  const Tensor low = bytes - high * 16;
  return cat({where(ge(low, 8), low - 16, low), high}, 2);
}

Tensor wide_weight(const Tensor& codes, const Tensor& scales, int64_t bits, const SymInt& columns) {
  const Tensor factors = unsqueeze(widen(scales), 2);
  return narrow(flatten(unpacked(codes, bits, factors.dtype()) * factors, 1, 2), 1, 0, columns);
}

Tensor nearest_codes(const Tensor& groups, const Tensor& scales, int64_t bits) {
  const int64_t reach = int64_t{1} << (bits - 1);
  return clamp(round(groups / where(eq(scales, 0), 1, scales)), -reach, reach - 1);
}

/// Sixteen levels are so few that clipping a group's largest element, or sparing it, often pays.
Tensor fitted_scales(const Tensor& groups, const Tensor& peak) {
  Tensor best;
  Tensor least;
  for (const double level : {-8.0, -7.0, -7.5, -8.5, -9.0}) {
    const Tensor codes = nearest_codes(groups, peak / level, 4);
    const Tensor scales = sum(groups * codes, {2}, true) / clamp(sum(codes * codes, {2}, true), 1);
    const Tensor miss = groups - codes * scales;
    const Tensor error = sum(miss * miss, {2}, true);
    best = best.defined() ? where(lt(error, least), scales, best) : scales;
    least = least.defined() ? minimum(error, least) : error;
  }
  return best;
}

}  // namespace

std::array<Tensor, 2> RawQuantizeRows::composite() const {
  check_bits(bits);
  require_floating(weight, "weight");
  SAMPAN_CHECK(weight.dim() == 2, RuntimeError, "weight must be a matrix, but has shape {}",
               weight.shape());
  SAMPAN_CHECK(group_size > 0 && group_size % 32 == 0, ValueError,
               "group_size must be a positive multiple of 32, but it is {}", group_size);
  const Tensor groups = in_groups(widen(detach(weight)),
                                  (weight.size(1) + (group_size - 1)) / group_size, group_size);
  // The element of the largest magnitude gets the most negative code, whatever its own sign.
  const Tensor highest = amax(groups, {2}, true);
  const Tensor lowest = amin(groups, {2}, true);
  const Tensor peak = where(gt(highest, -lowest), highest, lowest);
  const Tensor scales = to(bits == 8 ? peak / -127 : fitted_scales(groups, peak), weight.dtype());
  Tensor codes = nearest_codes(groups, widen(scales), bits);
  if (bits == 4) {
    const Tensor low = narrow(codes, 2, 0, group_size / 2);
    codes =
        where(lt(low, 0), low + 16, low) + narrow(codes, 2, group_size / 2, group_size / 2) * 16;
  }
  return {to(codes, DType::Int8), squeeze(scales, {2})};
}

Tensor RawDequantizeRows::composite() const {
  check_codes(codes, scales, bits, columns);
  return to(wide_weight(codes, scales, bits, columns), scales.dtype());
}

Layouts RawQuantizedLinear::infer() const {
  SAMPAN_CHECK(input.dim() > 0, RuntimeError, "input needs at least one dimension");
  check_codes(codes, scales, bits, input.size(-1));
  SAMPAN_CHECK(input.dtype() == scales.dtype(), RuntimeError, "input is {}, but the scales are {}",
               input.dtype(), scales.dtype());
  if (bias.defined()) {
    SAMPAN_CHECK(bias.dtype() == input.dtype() && bias.dim() == 1 && bias.size(0) == codes.size(0),
                 RuntimeError, "expected a {} bias of {} elements, but got {} of shape {}",
                 input.dtype(), codes.size(0), bias.dtype(), bias.shape());
  }
  Shape shape(input.shape());
  shape.back() = codes.size(0);
  return {{shape, input.dtype()}};
}

Tensor RawQuantizedLinear::composite() const {
  infer();
  const Tensor weight = wide_weight(codes, scales, bits, input.size(-1));
  return to(linear(widen(input), weight, widen(bias)), input.dtype());
}

Grads RawQuantizedLinear::derivative(const Backward& b) const {
  const Tensor grad = widen(b.grad());
  const SymInt columns = b.shape(input).back();
  Grads grads = {{}, {}, {}, b.needs(bias) ? grad : Tensor()};
  if (b.needs(input)) grads[0] = matmul(grad, wide_weight(codes, scales, bits, columns));
  if (b.needs(scales)) {
    const SymInt rows = product(input.shape().drop_last(1));
    const Tensor by_weight = _matmul(reshape(grad, {rows, codes.size(0)}),
                                     reshape(widen(input), {rows, columns}), {}, true, false);
    grads[2] = sum(in_groups(by_weight, codes.size(1), group_length(codes, bits)) *
                       unpacked(codes, bits, grad.dtype()),
                   {2});
  }
  return grads;
}

}  // namespace sampan::op
