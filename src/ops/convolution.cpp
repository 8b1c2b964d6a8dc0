#include "schema/convolution.h"

#include "core/window.h"
#include "ops/batch.h"
#include "ops/spatial.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

/// Calls one of the three primitives with the geometry of another.
template <class Op, class Function, class... Operands>
Tensor with_geometry(const Op& op, Function function, ShapeRef shape, const Operands&... operands) {
  return function(operands..., op.stride, op.padding, op.dilation, op.groups, shape.drop_first(2),
                  op.format);
}

Tensor bias_gradient(const Tensor& grad) {
  Ints dims = {0};
  for (int64_t dim = 2; dim < grad.dim(); ++dim) dims.push_back(dim);
  return sum(grad, dims);
}

/// A batch of batches of images as one batch, in which each example has its own run of channels.
Tensor side_by_side(const Batch& batch, const Tensor& images) {
  return flatten(transpose(batch.expanded(images), 0, 1), 1, 2);
}

/// With one set of weights the examples are more images; otherwise they are more groups.
template <class Op, class Function>
Tensors batch_convolution(const Op& op, Function function, const Batch& batch) {
  if (batch.size() == 0) return {};
  const auto run = [&](const Tensor& input, const Tensor& weight, const Tensor& bias,
                       int64_t groups) {
    return function(input, weight, bias, op.stride, op.padding, op.dilation, groups, op.size,
                    op.format);
  };
  if (!batch.has(op.weight) && !batch.has(op.bias)) {
    const Tensor result = run(flatten(op.input, 0, 1), op.weight, op.bias, op.groups);
    return {unflatten(result, 0, op.input.shape().first(2))};
  }
  const Tensor result = run(side_by_side(batch, op.input), flatten(batch.expanded(op.weight), 0, 1),
                            op.bias.defined() ? flatten(batch.expanded(op.bias)) : Tensor(),
                            op.groups * batch.size().value());
  return {transpose(unflatten(result, 1, {batch.size(), result.size(1) / batch.size()}), 0, 1)};
}

template <class Op>
void check_geometry(const Op& op, const Tensor& other, ShapeRef kernel) {
  if (!is_complex(op.input.dtype())) require_floating(op.input);
  require_batch(op.input, op.size);
  require_batch(other, op.size);
  require_per_axis(op.stride, op.size.size(), "stride", 1);
  require_per_axis(op.padding, op.size.size(), "padding", 0);
  require_per_axis(op.dilation, op.size.size(), "dilation", 1);
  SAMPAN_CHECK(other.dtype() == op.input.dtype() && op.groups > 0 &&
                   op.input.size(1) % op.groups == 0 && product(kernel) > 0,
               RuntimeError, "{} of shape {} and {} of shape {} do not convolve in {} groups",
               op.input.dtype(), op.input.shape(), other.dtype(), other.shape(), op.groups);
}

template <class Op>
Layouts convolved_layout(const Op& op, bool transposed) {
  require_batch(op.weight, op.size);
  check_geometry(op, op.weight, op.weight.shape().drop_first(2));
  const SymInt inner = op.weight.size(1) * op.groups;
  const SymInt targets = transposed ? inner : op.weight.size(0);
  SAMPAN_CHECK(
      op.input.size(1) == (transposed ? op.weight.size(0) : inner) && targets % op.groups == 0 &&
          (!op.bias.defined() || op.bias.shape() == ShapeRef(targets)),
      RuntimeError, "the channels of input {}, weight {} and the bias do not fit {} groups",
      op.input.shape(), op.weight.shape(), op.groups);
  return {spatial_layout(op.input.size(0), targets, op.size, op.format, op.input.dtype())};
}

/// The checked arguments of a public convolution.
struct Arguments {
  Arguments(size_t axes, const Tensor& input, const Tensor& weight, const Tensor& bias,
            IntRef stride, IntRef dilation, int64_t groups, bool transposed)
      : axes(axes),
        input(input),
        batch(with_batch(input, axes)),
        weight(weight),
        bias(bias),
        stride(per_axis(stride, axes, "stride", 1)),
        dilation(per_axis(dilation, axes, "dilation", 1)),
        groups(groups),
        transposed(transposed) {
    check_shapes();
    if (!is_complex(input.dtype())) require_floating(input);
    SAMPAN_CHECK(weight.dtype() == input.dtype(), RuntimeError,
                 "input is {}, but weight is {}; they must be the same", input.dtype(),
                 weight.dtype());
    SAMPAN_CHECK(!bias.defined() || bias.dtype() == input.dtype(), RuntimeError,
                 "input is {}, but bias is {}; they must be the same", input.dtype(), bias.dtype());
  }

  ShapeRef image() const { return batch.shape().drop_first(2); }
  ShapeRef kernel() const { return weight.shape().drop_first(2); }

  void check_shapes() const {
    SAMPAN_CHECK(groups > 0, RuntimeError, "groups must be positive, but it is {}", groups);
    SAMPAN_CHECK(weight.dim() == batch.dim(), RuntimeError,
                 "expected a weight of {} dimensions, but its shape is {}", batch.dim(),
                 weight.shape());
    SAMPAN_CHECK(weight.size(0) > 0 && weight.size(0) % groups == 0, RuntimeError,
                 "the first size of weight {} must be a positive multiple of groups={}",
                 weight.shape(), groups);
    SAMPAN_CHECK(product(kernel()) > 0, RuntimeError, "the kernel of weight {} is empty",
                 weight.shape());
    const SymInt inner = weight.size(1) * groups;
    const SymInt sources = transposed ? weight.size(0) : inner;
    const SymInt targets = transposed ? inner : weight.size(0);
    SAMPAN_CHECK(
        batch.size(1) == sources, RuntimeError,
        "with groups={} and weight {}, expected input {} to have {} channels, but it has {}",
        groups, weight.shape(), input.shape(), sources, batch.size(1));
    SAMPAN_CHECK(!bias.defined() || bias.shape() == ShapeRef(targets), RuntimeError,
                 "with weight {}, expected a bias of shape [{}], but its shape is {}",
                 weight.shape(), targets, bias.shape());
    SAMPAN_CHECK(product(image()) > 0 || batch.size(0) == 0 || sources == 0, RuntimeError,
                 "only the batch and the channels may be empty, but the input's shape is {}",
                 input.shape());
  }

  Tensor run(IntRef padding, ShapeRef size) const {
    MemoryFormat format = suggested_format(batch);
    if (format == MemoryFormat::Contiguous) format = suggested_format(weight);
    const auto primitive = transposed ? _transposed_convolution : _convolution;
    return batched_as(
        primitive(batch, weight, bias, stride, padding, dilation, groups, size, format), input);
  }

  size_t axes;
  Tensor input;
  Tensor batch;
  Tensor weight;
  Tensor bias;
  Ints stride;
  Ints dilation;
  int64_t groups;
  bool transposed;
};

template <class Op>
Arguments arguments_of(const Op& op, size_t axes, bool transposed = false) {
  return {axes, op.input, op.weight, op.bias, op.stride, op.dilation, op.groups, transposed};
}

Tensor convolve(const Arguments& a, IntRef given_padding) {
  const Ints padding = per_axis(given_padding, a.axes, "padding", 0);
  Shape size;
  for (size_t i = 0; i < a.axes; ++i) {
    size.push_back(
        count_windows(a.image()[i], a.kernel()[i], a.stride[i], padding[i], a.dilation[i]));
    SAMPAN_CHECK(size[i] > 0, RuntimeError,
                 "a kernel of {} with dilation {} is larger than an input of {} with padding {}",
                 a.kernel(), a.dilation, a.image(), padding);
  }
  return a.run(padding, size);
}

Tensor convolve(const Arguments& a, std::string_view mode) {
  if (mode == "valid") return convolve(a, IntRef{0});
  SAMPAN_CHECK(mode == "same", RuntimeError, "padding must be 'valid' or 'same', but it is '{}'",
               mode);
  Ints padding;
  for (size_t i = 0; i < a.axes; ++i) {
    SAMPAN_CHECK(a.stride[i] == 1, RuntimeError, "padding='same' needs a stride of 1, not {}",
                 a.stride);
    // An odd total leaves the extra element at the end.
    padding.push_back(((a.kernel()[i] - 1) * a.dilation[i] / 2).value());
  }
  return a.run(padding, a.image());
}

Tensor convolve_transposed(const Arguments& a, IntRef given_padding, IntRef output_padding) {
  const Ints padding = per_axis(given_padding, a.axes, "padding", 0);
  const Ints extra = per_axis(output_padding, a.axes, "output_padding", 0);
  Shape size;
  for (size_t i = 0; i < a.axes; ++i) {
    SAMPAN_CHECK(extra[i] < std::max(a.stride[i], a.dilation[i]), RuntimeError,
                 "output_padding {} must be smaller than either stride {} or dilation {}", extra,
                 a.stride, a.dilation);
    size.push_back((a.image()[i] - 1) * a.stride[i] + (a.kernel()[i] - 1) * a.dilation[i] + 1 +
                   extra[i] - 2 * padding[i]);
    SAMPAN_CHECK(size[i] > 0, RuntimeError,
                 "padding {} leaves no output from an input of {} and a kernel of {}", padding,
                 a.image(), a.kernel());
  }
  return a.run(padding, size);
}

}  // namespace

Layouts RawConvolution::infer() const { return convolved_layout(*this, false); }

Grads RawConvolution::derivative(const Backward& b) const {
  Grads grads(3);
  if (b.needs(input)) {
    grads[0] =
        with_geometry(*this, _transposed_convolution, b.shape(input), b.grad(), weight, Tensor());
  }
  if (b.needs(weight)) {
    grads[1] = with_geometry(*this, _convolution_weight, b.shape(weight), input, b.grad());
  }
  if (b.needs(bias)) grads[2] = bias_gradient(b.grad());
  return grads;
}

Layouts RawTransposedConvolution::infer() const { return convolved_layout(*this, true); }

Grads RawTransposedConvolution::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  return {b.needs(input)
              ? with_geometry(*this, _convolution, b.shape(input), grad, weight, Tensor())
              : Tensor(),
          b.needs(weight) ? with_geometry(*this, _convolution_weight, b.shape(weight), grad, input)
                          : Tensor(),
          b.needs(bias) ? bias_gradient(grad) : Tensor()};
}

Layouts RawConvolutionWeight::infer() const {
  check_geometry(*this, output, size);
  SAMPAN_CHECK(output.size(0) == input.size(0) && output.size(1) % groups == 0, RuntimeError,
               "an output of shape {} does not come from an input of shape {} in {} groups",
               output.shape(), input.shape(), groups);
  return {spatial_layout(output.size(1), input.size(1) / groups, size, format, input.dtype())};
}

Grads RawConvolutionWeight::derivative(const Backward& b) const {
  const auto through = [&](auto primitive, const Tensor& wanted, const Tensor& other) {
    if (!b.needs(wanted)) return Tensor();
    return with_geometry(*this, primitive, b.shape(wanted), other, b.grad(), Tensor());
  };
  return {through(_transposed_convolution, input, output), through(_convolution, output, input)};
}

Tensor Conv1d::composite() const { return convolve(arguments_of(*this, 1), padding); }
Tensor Conv2d::composite() const { return convolve(arguments_of(*this, 2), padding); }
Tensor Conv3d::composite() const { return convolve(arguments_of(*this, 3), padding); }
Tensor Conv1dNamed::composite() const { return convolve(arguments_of(*this, 1), padding); }
Tensor Conv2dNamed::composite() const { return convolve(arguments_of(*this, 2), padding); }
Tensor Conv3dNamed::composite() const { return convolve(arguments_of(*this, 3), padding); }

Tensor ConvTranspose1d::composite() const {
  return convolve_transposed(arguments_of(*this, 1, true), padding, output_padding);
}

Tensor ConvTranspose2d::composite() const {
  return convolve_transposed(arguments_of(*this, 2, true), padding, output_padding);
}

Tensor ConvTranspose3d::composite() const {
  return convolve_transposed(arguments_of(*this, 3, true), padding, output_padding);
}

Tensors RawConvolution::batched(const Batch& batch) const {
  return batch_convolution(*this, _convolution, batch);
}

Tensors RawTransposedConvolution::batched(const Batch& batch) const {
  return batch_convolution(*this, _transposed_convolution, batch);
}

Tensors RawConvolutionWeight::batched(const Batch& batch) const {
  if (batch.size() == 0) return {};
  const Tensor result =
      _convolution_weight(side_by_side(batch, input), side_by_side(batch, output), stride, padding,
                          dilation, groups * batch.size().value(), size, format);
  return {unflatten(result, 0, {batch.size(), result.size(0) / batch.size()})};
}

}  // namespace sampan::op
