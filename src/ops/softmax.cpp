#include "schema/softmax.h"

#include "ops/rules.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

Tensor sum_along(const Tensor& x, int64_t dim) { return sum(x, dim, true); }

Tensor normalized(const Tensor& input, int64_t dim, std::optional<DType> dtype, bool logarithm) {
  const Tensor x = dtype ? to(input, *dtype) : input;
  return to(_softmax(contiguous(widen(x)), dim, logarithm), x.dtype());
}

}  // namespace

Layouts RawSoftmax::infer() const {
  require_floating(input);
  wrap_dim(dim, input.dim());
  return {Layout(input.shape(), input.dtype())};
}

Tensor RawSoftmax::composite() const {
  if (input.numel() == 0) return clone(input);
  const Tensor shifted = input - amax(detach(input), dim, true);
  const Tensor powers = exp(shifted);
  return logarithm ? shifted - log(sum_along(powers, dim)) : powers / sum_along(powers, dim);
}

Grads RawSoftmax::derivative(const Backward& b) const {
  return {_softmax_backward(contiguous(b.grad()), b.result(), dim, logarithm)};
}

Layouts RawSoftmaxBackward::infer() const {
  wrap_dim(dim, output.dim());
  SAMPAN_CHECK(grad.shape() == output.shape(), RuntimeError,
               "the gradient has shape {}, but the output {}", grad.shape(), output.shape());
  return {Layout(output.shape(), output.dtype())};
}

Tensor RawSoftmaxBackward::composite() const {
  return logarithm ? grad - exp(output) * sum_along(grad, dim)
                   : output * (grad - sum_along(grad * output, dim));
}

Grads RawSoftmaxBackward::derivative(const Backward& b) const {
  const Tensor& g = b.grad();
  const Tensor weighted = g * (logarithm ? exp(output) : output);
  Grads grads(2);
  if (b.needs(grad)) {
    grads[0] =
        logarithm ? g - sum_along(weighted, dim) : weighted - output * sum_along(weighted, dim);
  }
  if (b.needs(output)) {
    grads[1] = logarithm
                   ? -weighted * sum_along(grad, dim)
                   : g * (grad - sum_along(grad * output, dim)) - grad * sum_along(weighted, dim);
  }
  return grads;
}

Tensor Softmax::composite() const { return normalized(input, dim, dtype, false); }
Tensor LogSoftmax::composite() const { return normalized(input, dim, dtype, true); }

}  // namespace sampan::op
