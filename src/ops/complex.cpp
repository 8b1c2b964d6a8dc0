#include "schema/complex.h"

#include <numbers>

#include "ops/pointwise.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "sampan/ops/matrix.h"

namespace sampan::op {
namespace {

void require_complex(const Tensor& tensor) {
  SAMPAN_CHECK(is_complex(tensor.dtype()), RuntimeError, "expected a complex tensor, but got {}",
               tensor.dtype());
}

void require_parts(const Tensor& a, const Tensor& b) {
  SAMPAN_CHECK(a.dtype() == b.dtype() && is_floating(a.dtype()) && !is_half(a.dtype()),
               RuntimeError, "expected two float32 or two float64 tensors, but got {} and {}",
               a.dtype(), b.dtype());
}

void require_plain(const Tensor& tensor) {
  SAMPAN_CHECK(!tensor.is_conj() && !tensor.is_neg(), RuntimeError,
               "the tensor's conj or neg bit is set; use resolve_conj() or resolve_neg() first");
}

/// One part of each number, as a view whatever bits are set.
Tensor part(const Tensor& input, bool imaginary) {
  const Tensor unconjugated = input.is_conj() ? _conjugated(input) : input;
  const Tensor stored = input.is_neg() ? _negated(unconjugated) : unconjugated;
  const Tensor values = select(view_as_real(stored), -1, imaginary ? 1 : 0);
  return input.is_neg() != (imaginary && input.is_conj()) ? _negated(values) : values;
}

/// The magnitudes with 1 in place of 0, so that a division by them is safe at every order.
Tensor safe_abs(const Tensor& input) { return abs(where(eq(input, 0), 1, input)); }

}  // namespace

Layouts RawConjugated::infer() const {
  require_complex(input);
  return {input.layout()};
}

Grads RawConjugated::derivative(const Backward& b) const { return {conj(b.grad())}; }
Layouts RawNegated::infer() const { return {input.layout()}; }
Grads RawNegated::derivative(const Backward& b) const { return {-b.grad()}; }

Layouts ViewAsReal::infer() const {
  require_complex(input);
  require_plain(input);
  return {real_layout(input.layout())};
}

Grads ViewAsReal::derivative(const Backward& b) const {
  return {view_as_complex(clone(b.grad(), MemoryFormat::Contiguous))};
}

Layouts ViewAsComplex::infer() const {
  require_parts(input, input);
  require_plain(input);
  SAMPAN_CHECK(input.dim() > 0 && input.size(-1) == 2 && input.stride(-1) == 1, RuntimeError,
               "the last dimension must have size 2 and stride 1, but the shape is {} and the "
               "strides are {}",
               input.shape(), input.strides());
  Layout layout(input.shape().drop_last(1), input.strides().drop_last(1),
                complex_dtype(input.dtype()), input.offset() / 2);
  bool aligned = input.offset() % 2 == 0;
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    aligned = aligned && (layout.strides[d] % 2 == 0 || layout.shape[d] <= 1);
    layout.strides[d] = layout.strides[d] / 2;
  }
  SAMPAN_CHECK(aligned, RuntimeError, "the offset {} and the other strides of {} must be even",
               input.offset(), input.strides());
  return {layout};
}

Grads ViewAsComplex::derivative(const Backward& b) const {
  return {view_as_real(resolve_neg(resolve_conj(b.grad())))};
}

Layouts RawAngle::infer() const {
  require_complex(input);
  return {pointwise_layout(input, real_dtype(input.dtype()))};
}

Grads RawAngle::derivative(const Backward& b) const {
  const Tensor size = safe_abs(input);
  return {input / size * sampan::Complex<double>{0, 1} * (b.grad() / size)};
}

Tensor Conj::composite() const { return is_complex(input.dtype()) ? _conjugated(input) : input; }
Tensor ConjPhysical::composite() const {
  return is_complex(input.dtype()) ? clone(conj(input)) : input;
}
Tensor ResolveConj::composite() const { return input.is_conj() ? clone(input) : input; }
Tensor ResolveNeg::composite() const { return input.is_neg() ? clone(input) : input; }
Tensor Real::composite() const { return is_complex(input.dtype()) ? part(input, false) : input; }

Tensor Imag::composite() const {
  require_complex(input);
  return part(input, true);
}

Tensor Complex::composite() const {
  require_parts(real, imag);
  const Shape shape = broadcast_shapes(real.shape(), imag.shape());
  return view_as_complex(contiguous(stack({expand(real, shape), expand(imag, shape)}, -1)));
}

Tensor Polar::composite() const {
  require_parts(abs, angle);
  return complex(abs * cos(angle), abs * sin(angle));
}

Tensor Angle::composite() const {
  if (is_complex(input.dtype())) return _angle(input);
  const Tensor x = is_floating(input.dtype()) ? input : to(input, get_default_dtype());
  // NaN stays NaN, and the slope is zero everywhere else.
  return where(isnan(x), x, where(lt(x, 0), std::numbers::pi, zeros_like(x)));
}

Tensor Sgn::composite() const {
  if (!is_complex(input.dtype())) return sign(input);
  return where(eq(input, 0), 0, input / safe_abs(input));
}

Tensor Vdot::composite() const { return dot(conj(input), other); }

Tensor Adjoint::composite() const {
  SAMPAN_CHECK(input.dim() >= 2, RuntimeError, "expected matrices, but the shape is {}",
               input.shape());
  return conj(transpose(input, -2, -1));
}

}  // namespace sampan::op
