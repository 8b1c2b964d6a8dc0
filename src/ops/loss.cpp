#include "schema/loss.h"

#include "ops/loss.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/index.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/softmax.h"
#include "schema/check.h"

namespace sampan::op {
namespace {

int64_t class_dim(const Tensor& input) { return input.dim() == 1 ? 0 : 1; }

void check_scores(const Tensor& input, const Tensor& weight) {
  require_floating(input);
  SAMPAN_CHECK(input.dim() >= 1, ValueError, "input needs a dimension of classes, but has none");
  if (!weight.defined()) return;
  const SymInt classes = input.size(class_dim(input));
  SAMPAN_CHECK(weight.shape() == ShapeRef(classes), RuntimeError,
               "weight needs one value for each of {} classes, but has shape {}", classes,
               weight.shape());
  SAMPAN_CHECK(compute_dtype(weight.dtype()) == compute_dtype(input.dtype()), RuntimeError,
               "weight is {}, but input is {}", weight.dtype(), input.dtype());
}

/// The class indices as int64, in the shape of input without its classes.
Tensor class_indices(const Tensor& input, const Tensor& target) {
  SAMPAN_CHECK(target.dtype() == DType::Int64 || target.dtype() == DType::UInt8, RuntimeError,
               "class indices must be int64, but target is {}", target.dtype());
  if (input.dim() == 1) {
    SAMPAN_CHECK(target.dim() <= 1 && target.numel() == 1, ValueError,
                 "input of shape {} needs one target, but target has shape {}", input.shape(),
                 target.shape());
    return to(reshape(target, {}), DType::Int64);
  }
  SAMPAN_CHECK(target.dim() > 0 && target.size(0) == input.size(0), ValueError,
               "input of shape {} and target of shape {} differ in batch size", input.shape(),
               target.shape());
  SAMPAN_CHECK(target.shape().drop_first(1) == input.shape().drop_first(2), RuntimeError,
               "target of shape {} does not fit input of shape {}, whose classes come second",
               target.shape(), input.shape());
  return to(target, DType::Int64);
}

/// Each target's loss, and its share of the mean's divisor.
std::array<Tensor, 2> pick_classes(const Tensor& log_probabilities, const Tensor& target,
                                   const Tensor& weight, int64_t ignore_index) {
  const int64_t dim = class_dim(log_probabilities);
  const Tensor ignored = eq(target, ignore_index);
  const Tensor index = _in_range(contiguous(where(ignored, 0, target)), 0,
                                 log_probabilities.size(dim) - 1, "target classes");
  const Tensor picked = squeeze(gather(log_probabilities, dim, unsqueeze(index, dim)), dim);
  const Tensor shares = where(
      ignored, 0,
      weight.defined() ? reshape_as(gather(weight, 0, flatten(index)), index) : ones_like(picked));
  return {where(ignored, 0, -picked) * shares, shares};
}

Tensor probability_cross_entropy(const CrossEntropy& a) {
  require_floating(a.target, "a target in the shape of input");
  SAMPAN_CHECK(a.ignore_index < 0, RuntimeError,
               "ignore_index {} needs class indices, but target holds probabilities",
               a.ignore_index);
  const int64_t dim = class_dim(a.input);
  const Tensor x = movedim(log_softmax(widen(a.input), dim), dim, -1);
  Tensor mass = movedim(widen(a.target), dim, -1);
  if (a.label_smoothing != 0) {
    mass = mass * (1 - a.label_smoothing) + full({}, a.label_smoothing, x.dtype()) / x.size(-1);
  }
  if (a.weight.defined()) mass = mass * a.weight;
  return reduce(-sum(x * mass, -1), a.reduction, promote_types(a.input.dtype(), a.target.dtype()));
}

/// A loss that is a function of input - target.
template <class Function>
Tensor distance(const Tensor& input, const Tensor& target, std::string_view reduction,
                const Tensor& weight, Function function) {
  const DType dtype = result_type({input, target});
  SAMPAN_CHECK(is_inexact(dtype), RuntimeError,
               "input or target must have a floating-point dtype, but they are {} and {}",
               input.dtype(), target.dtype());
  const Tensor losses =
      function(to(input, compute_dtype(dtype)) - to(target, compute_dtype(dtype)));
  if (!weight.defined()) return reduce(losses, reduction, real_dtype(dtype));
  SAMPAN_CHECK(weight.shape() == input.shape(), ValueError,
               "weight must have input's shape {}, but has {}", input.shape(), weight.shape());
  const Tensor shares = expand_as(widen(weight), losses);
  return reduce(losses * shares, reduction, promote_types(real_dtype(dtype), weight.dtype()),
                shares);
}

Tensor scaled(const Tensor& x, const Tensor& factor, std::string_view name) {
  if (!factor.defined()) return x;
  SAMPAN_CHECK(broadcasts_to(factor.shape(), x.shape()), RuntimeError,
               "{} of shape {} does not broadcast to input's shape {}", name, factor.shape(),
               x.shape());
  return x * to(factor, x.dtype());
}

/// The target of a binary loss, in the dtype that the arithmetic runs in.
Tensor binary_target(const Tensor& input, const Tensor& target) {
  require_floating(input);
  require_floating(target, "target");
  SAMPAN_CHECK(target.shape() == input.shape(), ValueError,
               "target must have input's shape {}, but has {}", input.shape(), target.shape());
  return to(target, compute_dtype(promote_types(input.dtype(), target.dtype())));
}

void check_rows(const Tensor& input, const Tensor& target, const Tensor& weight) {
  check_scores(input, weight);
  SAMPAN_CHECK(input.dim() == 2 && target.shape() == input.shape().first(1), RuntimeError,
               "expected a matrix and a target for each row, but got shapes {} and {}",
               input.shape(), target.shape());
}

}  // namespace

Layouts RawCrossEntropy::infer() const {
  check_rows(input, target, weight);
  const Layout rows(target.shape(), input.dtype());
  return {rows, rows, Layout({input.size(0), 2}, input.dtype())};
}

std::array<Tensor, 3> RawCrossEntropy::composite() const {
  const Tensor top = amax(detach(input), 1, true);
  const Tensor shifted = input - top;
  const Tensor log_total = log(sum(exp(shifted), 1, true));
  const Tensor x = shifted - log_total;
  auto [losses, shares] = pick_classes(x, target, weight, ignore_index);
  if (label_smoothing != 0) {
    const Tensor everywhere = mean(weight.defined() ? x * weight : x, 1);
    losses = losses * (1 - label_smoothing) -
             where(eq(target, ignore_index), 0, everywhere) * label_smoothing;
  }
  return {losses, shares, cat({top, detach(log_total)}, 1)};
}

Grads RawCrossEntropy::derivative(const Backward& b) const {
  return {_cross_entropy_backward(b.grad(), input, target, weight, b.result(2), ignore_index,
                                  label_smoothing)};
}

Layouts RawCrossEntropyBackward::infer() const {
  check_rows(input, target, weight);
  SAMPAN_CHECK(grad.shape() == target.shape() && statistics.numel() == 2 * target.numel(),
               RuntimeError, "a gradient of shape {} and statistics of shape {} do not fit {} rows",
               grad.shape(), statistics.shape(), target.numel());
  return {Layout(input.shape(), input.dtype())};
}

Layouts RawLogLoss::infer() const {
  require_floating(input);
  SAMPAN_CHECK(positive.shape() == input.shape() && negative.shape() == input.shape(), RuntimeError,
               "the shapes {}, {} and {} must be equal", input.shape(), positive.shape(),
               negative.shape());
  return {Layout(input.shape(), input.dtype())};
}

Grads RawLogLoss::derivative(const Backward& b) const {
  const Tensor& g = b.grad();
  Grads grads(3);
  if (b.needs(input)) {
    const Tensor p = logits ? sigmoid(input) : input;
    const Tensor q = logits ? sigmoid(-input) : 1 - input;
    grads[0] = g * (negative * p - positive * q);
    if (!logits) grads[0] = grads[0] / clamp(p * q, 1e-12);
  }
  if (b.needs(positive)) grads[1] = _log_loss(input, g, zeros_like(g), logits);
  if (b.needs(negative)) grads[2] = _log_loss(input, zeros_like(g), g, logits);
  return grads;
}

Tensor CrossEntropy::composite() const {
  check_scores(input, weight);
  SAMPAN_CHECK(label_smoothing >= 0 && label_smoothing <= 1, RuntimeError,
               "label_smoothing must be from 0 to 1, but it is {}", label_smoothing);
  if (target.shape() == input.shape()) return probability_cross_entropy(*this);
  const Tensor classes = class_indices(input, target);
  const bool is_matrix = input.dim() == 2;
  const int64_t dim = class_dim(input);
  const Tensor x = widen(input);
  const Tensor rows =
      contiguous(is_matrix ? x : reshape(movedim(x, dim, -1), {classes.numel(), x.size(dim)}));
  const Tensor flat = is_matrix ? classes : flatten(classes);
  const Tensor w = widen(weight);
  const auto [losses, shares, statistics] =
      may_be_differentiated(w)
          ? RawCrossEntropy{rows, flat, w, ignore_index, label_smoothing}.composite()
          : _cross_entropy(rows, flat, w, ignore_index, label_smoothing);
  return reduce(is_matrix ? losses : reshape_as(losses, classes), reduction, input.dtype(), shares);
}

Tensor NllLoss::composite() const {
  check_scores(input, weight);
  const auto [losses, shares] =
      pick_classes(widen(input), class_indices(input, target), widen(weight), ignore_index);
  return reduce(losses, reduction, input.dtype(), shares);
}

Tensor MseLoss::composite() const { return distance(input, target, reduction, weight, square); }
Tensor L1Loss::composite() const { return distance(input, target, reduction, weight, sampan::abs); }

Tensor SmoothL1Loss::composite() const {
  SAMPAN_CHECK(beta >= 0, RuntimeError, "beta must not be negative, but it is {}", beta);
  if (beta == 0) return l1_loss(input, target, reduction);
  return distance(input, target, reduction, {}, [&](const Tensor& difference) {
    const Tensor size = abs(difference);
    const Tensor near = clamp(difference, -beta, beta);
    return where(lt(size, beta), square(near) * (0.5 / beta), size - beta / 2);
  });
}

Tensor BinaryCrossEntropy::composite() const {
  const Tensor t = _in_range(contiguous(binary_target(input, target)), 0, 1, "targets");
  const Tensor p = _in_range(contiguous(to(input, t.dtype())), 0, 1, "the probabilities in input");
  return reduce(scaled(_log_loss(p, t, 1 - t, false), weight, "weight"), reduction,
                promote_types(input.dtype(), target.dtype()));
}

Tensor BinaryCrossEntropyWithLogits::composite() const {
  const Tensor t = binary_target(input, target);
  const Tensor losses =
      _log_loss(to(input, t.dtype()), scaled(t, pos_weight, "pos_weight"), 1 - t, true);
  return reduce(scaled(losses, weight, "weight"), reduction,
                promote_types(input.dtype(), target.dtype()));
}

}  // namespace sampan::op
