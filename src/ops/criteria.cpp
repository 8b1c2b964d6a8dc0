#include "schema/criteria.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/inexact.h"
#include "ops/loss.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/arrangement.h"
#include "sampan/ops/index.h"
#include "sampan/ops/loss.h"
#include "sampan/ops/padding.h"
#include "sampan/ops/selection.h"
#include "schema/check.h"

namespace sampan::op {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

DType floating_type(const Tensor& a, const Tensor& b) {
  const DType dtype = result_type({a, b});
  SAMPAN_CHECK(is_floating(dtype), RuntimeError,
               "expected floating-point tensors, but they are {} and {}", a.dtype(), b.dtype());
  return dtype;
}

/// The values of max(x, floor), with the gradient of x.
Tensor at_least(const Tensor& x, double floor) {
  return where(lt(x, floor), x - detach(x) + floor, x);
}

Tensor whole_numbers(const Tensor& tensor, std::string_view name) {
  SAMPAN_CHECK(!is_inexact(tensor.dtype()), RuntimeError, "{} must hold integers, but it is {}",
               name, tensor.dtype());
  return contiguous(to(tensor, DType::Int64));
}

/// Each sequence's labels with a blank before, between and after them, and blanks as padding.
Tensor ctc_states(const CtcLoss& a, const Tensor& lengths) {
  Tensor labels = whole_numbers(a.targets, "targets");
  const SymInt longest = labels.size(-1);
  const Tensor place = arange(longest, DType::Int64, labels.device());
  const Tensor used = lt(place, unsqueeze(_in_range(lengths, 0, longest, "target_lengths"), 1));
  if (labels.dim() == 1) {
    const Tensor ends = _in_range(cumsum(lengths, 0), 0, longest, "the sum of target_lengths");
    const Tensor at = where(used, unsqueeze(ends - lengths, 1) + place, 0);
    labels = reshape_as(gather(labels, 0, flatten(at)), at);
  }
  labels =
      _in_range(contiguous(where(used, labels, a.blank)), 0, a.log_probs.size(2) - 1, "targets");
  return pad(flatten(stack({full_like(labels, a.blank), labels}, 2), 1), {0, 1}, "constant",
             a.blank);
}

}  // namespace

Tensor CosineSimilarity::composite() const {
  const DType dtype = floating_type(x1, x2);
  const Shape shape = broadcast_shapes(x1.shape(), x2.shape());
  const auto unit = [&](const Tensor& x) {
    const Tensor wide = expand(to(x, compute_dtype(dtype)), shape);
    return wide / clamp(norm(wide, 2.0, {dim}, true), eps);
  };
  return to(sum(unit(x1) * unit(x2), dim), dtype);
}

Tensor PairwiseDistance::composite() const {
  const DType dtype = inexact_type({x1, x2});
  const Tensor gaps = to(x1, compute_dtype(dtype)) - to(x2, compute_dtype(dtype));
  return to(norm(gaps + eps, p, {-1}, keepdim), real_dtype(dtype));
}

Tensor KlDiv::composite() const {
  const DType dtype = floating_type(input, target);
  const Tensor x = widen(input);
  const Tensor t = widen(target);
  const Tensor losses = log_target ? exp(t) * (t - x) : t * (log(where(eq(t, 0), 1, t)) - x);
  if (reduction != "batchmean") return reduce(losses, reduction, dtype);
  return to(input.dim() == 0 ? sum(losses) : sum(losses) / input.size(0), dtype);
}

Tensor HuberLoss::composite() const {
  SAMPAN_CHECK(delta > 0, RuntimeError, "delta must be positive, but it is {}", delta);
  const Tensor difference = widen(input) - widen(target);
  const Tensor near = clamp(difference, -delta, delta);
  Tensor losses = near * (difference - near / 2);
  if (weight.defined()) {
    SAMPAN_CHECK(weight.shape() == input.shape(), ValueError,
                 "weight must have input's shape {}, but has {}", input.shape(), weight.shape());
    losses = losses * weight;
  }
  return reduce(losses, reduction, floating_type(input, target));
}

Tensor SoftMarginLoss::composite() const {
  return reduce(-logsigmoid(widen(input) * target), reduction, floating_type(input, target));
}

Tensor MarginRankingLoss::composite() const {
  SAMPAN_CHECK(input1.dim() == target.dim() && input2.dim() == target.dim(), RuntimeError,
               "shapes {}, {} and {} differ in rank", input1.shape(), input2.shape(),
               target.shape());
  return reduce(relu(margin - (widen(input1) - widen(input2)) * target), reduction,
                floating_type(input1, input2));
}

Tensor HingeEmbeddingLoss::composite() const {
  require_floating(input);
  const Tensor x = widen(input);
  return reduce(where(ne(target, -1), x, 0) + where(ne(target, 1), relu(margin - x), 0), reduction,
                input.dtype());
}

Tensor CosineEmbeddingLoss::composite() const {
  SAMPAN_CHECK(
      target.dim() <= 1 && input1.dim() == target.dim() + 1 && input2.dim() == input1.dim(),
      RuntimeError, "a target of shape {} does not label pairs of shapes {} and {}", target.shape(),
      input1.shape(), input2.shape());
  const DType dtype = inexact_type({input1, input2});
  const Tensor cosine = cosine_similarity(to(input1, compute_dtype(dtype)), input2, -1);
  return reduce(where(eq(target, 1), 1 - cosine, where(eq(target, -1), relu(cosine - margin), 0)),
                reduction, dtype);
}

Tensor TripletHinge::composite() const {
  SAMPAN_CHECK(margin > 0, ValueError, "margin must be positive, but it is {}", margin);
  const Tensor nearest = between.defined() ? minimum(negative, between) : negative;
  return reduce(relu(margin + widen(positive) - nearest), reduction,
                floating_type(positive, negative));
}

Tensor MultilabelSoftMarginLoss::composite() const {
  const Tensor x = widen(input);
  const Tensor losses = binary_cross_entropy_with_logits(x, to(target, x.dtype()), weight, "none");
  return reduce(mean(losses, -1), reduction, input.dtype());
}

Tensor MultiMarginLoss::composite() const {
  require_floating(input);
  SAMPAN_CHECK(p == 1 || p == 2, ValueError, "p must be 1 or 2, but it is {}", p);
  SAMPAN_CHECK((input.dim() <= 1 && target.numel() == 1) ||
                   (input.dim() == 2 && target.shape() == input.shape().first(1)),
               RuntimeError, "a target of shape {} does not label scores of shape {}",
               target.shape(), input.shape());
  const Tensor x = widen(atleast_2d(input));
  const SymInt classes = x.size(1);
  const Tensor own = _in_range(flatten(whole_numbers(target, "target")), 0, classes - 1, "targets");
  const Tensor column = unsqueeze(own, 1);
  const Tensor excess = where(eq(arange(classes, DType::Int64, x.device()), column), 0,
                              relu(margin - gather(x, 1, column) + x));
  Tensor losses = mean(p == 1 ? excess : square(excess), 1);
  if (weight.defined()) {
    SAMPAN_CHECK(weight.shape() == ShapeRef(classes), RuntimeError,
                 "weight of shape {} does not fit {} classes", weight.shape(), classes);
    losses = losses * gather(weight, 0, own);
  }
  return reduce(reshape_as(losses, target), reduction, input.dtype());
}

Tensor MultilabelMarginLoss::composite() const {
  require_floating(input);
  SAMPAN_CHECK(input.dim() <= 2 && atleast_2d(input).shape() == atleast_2d(target).shape() &&
                   input.dim() / 2 == target.dim() / 2,
               RuntimeError, "a target of shape {} does not label scores of shape {}",
               target.shape(), input.shape());
  const Tensor x = widen(atleast_2d(input));
  const SymInt classes = x.size(1);
  SAMPAN_CHECK(classes > 0, RuntimeError, "scores of shape {} have no classes", input.shape());
  const Tensor labels =
      _in_range(whole_numbers(atleast_2d(target), "target"), -1, classes - 1, "targets");
  const Tensor listed = eq(cumsum(lt(labels, 0), 1), 0);
  const Tensor places = clamp(labels, 0);
  const Tensor other = eq(scatter_add(zeros_like(labels), 1, places, to(listed, DType::Int64)), 0);
  const Tensor excess = relu(1 - unsqueeze(gather(x, 1, places), 2) + unsqueeze(x, 1));
  const Tensor counted = logical_and(unsqueeze(listed, 2), unsqueeze(other, 1));
  const Tensor losses = sum(where(counted, excess, 0), {1, 2}) / classes;
  return reduce(input.dim() == 2 ? losses : squeeze(losses, {0}), reduction, input.dtype());
}

Tensor Pdist::composite() const {
  require_floating(input);
  SAMPAN_CHECK(input.dim() == 2 && p >= 0, RuntimeError,
               "expected a matrix and p of at least 0, but got shape {} and {}", input.shape(), p);
  const Tensor x = widen(input);
  const SymInt n = x.size(0);
  const Tensor rows = arange(n, DType::Int64, x.device());
  const Tensor starts = bitwise_right_shift(rows * (2 * n - 1 - rows), 1);
  const Tensor pairs = arange(n * (n - 1) / 2, DType::Int64, x.device());
  const Tensor first = searchsorted(starts, pairs, false, true) - 1;
  const Tensor second = pairs - index_select(starts, 0, first) + first + 1;
  const Tensor gaps = index_select(x, 0, first) - index_select(x, 0, second);
  return to(x.size(1) == 0 ? sum(gaps, {1}) : norm(gaps, p, {1}), input.dtype());
}

Tensor PoissonNllLoss::composite() const {
  const DType dtype = inexact_type({input, target});
  const Tensor x = to(input, compute_dtype(dtype));
  const Tensor t = to(target, x.dtype());
  Tensor losses = log_input ? exp(x) - t * x : x - t * log(x + eps);
  if (full) {
    const Tensor n = clamp(t, 1);
    losses = losses + where(gt(t, 1), n * log(n) - n + log(n * (2 * std::numbers::pi)) / 2, 0);
  }
  return reduce(losses, reduction, dtype);
}

Tensor GaussianNllLoss::composite() const {
  Tensor v = widen(is_inexact(var.dtype()) ? var : to(var, floating_type(input, target)));
  if (v.dim() > 0 && v.dim() == input.dim() - 1) v = unsqueeze(v, -1);
  SAMPAN_CHECK((v.dim() == 0 || v.dim() == input.dim()) && broadcasts_to(v.shape(), input.shape()),
               ValueError, "var of shape {} does not fit input of shape {}", var.shape(),
               input.shape());
  v = at_least(_in_range(contiguous(v), 0, kInfinity, "var"), eps);
  const Tensor losses = (log(v) + square(widen(input) - target) / v) / 2;
  return reduce(full ? losses + std::log(2 * std::numbers::pi) / 2 : losses, reduction,
                floating_type(input, target));
}

Tensor CtcLoss::composite() const {
  require_floating(log_probs, "log_probs");
  SAMPAN_CHECK(log_probs.dim() == 3 && blank >= 0 && log_probs.size(2) > blank, RuntimeError,
               "log_probs of shape {} must be (steps, batch, classes), with a class {} for blanks",
               log_probs.shape(), blank);
  const SymInt batch = log_probs.size(1);
  SAMPAN_CHECK(input_lengths.numel() == batch && target_lengths.numel() == batch &&
                   (targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == batch)),
               RuntimeError,
               "targets of shape {} and lengths of shapes {} and {} do not fit {} rows",
               targets.shape(), input_lengths.shape(), target_lengths.shape(), batch);
  const Tensor lengths = flatten(whole_numbers(target_lengths, "target_lengths"));
  const Tensor durations =
      unsqueeze(_in_range(flatten(whole_numbers(input_lengths, "input_lengths")), 0,
                          log_probs.size(0), "input_lengths"),
                1);
  const Tensor states = ctc_states(*this, lengths);
  // A finite stand-in for log(0), whose gradients are not NaN.
  constexpr double kNever = -1e30;
  const auto shifted = [&](const Tensor& x, int64_t by, Scalar fill) {
    return narrow(pad(x, {by, 0}, "constant", fill), 1, 0, x.size(1));
  };
  const Tensor may_skip = ne(states, shifted(states, 2, blank));
  const Tensor emitted = gather(widen(log_probs), 2, expand(states, {log_probs.size(0), -1, -1}));
  const Tensor place = arange(states.size(1), DType::Int64, states.device());
  Tensor alpha = masked_fill(new_zeros(emitted, states.shape()), gt(place, 0), kNever);
  int64_t time = 0;
  for (const Tensor& step : unbind(clamp(emitted, kNever))) {
    const Tensor ways = stack(
        {alpha, shifted(alpha, 1, kNever), where(may_skip, shifted(alpha, 2, kNever), kNever)});
    const Tensor running = gt(durations, time++);
    alpha = where(running, clamp(logsumexp(ways, {0}) + where(running, step, 0), kNever), alpha);
  }
  const Tensor last = unsqueeze(lengths * 2, 1);
  const Tensor is_final = logical_or(eq(place, last), eq(place, last - 1));
  Tensor losses = -logsumexp(where(is_final, alpha, kNever), {1});
  losses = masked_fill(losses, gt(losses, -kNever / 2), zero_infinity ? 0 : kInfinity);
  if (reduction == "mean") losses = losses / clamp(lengths, 1);
  return reduce(losses, reduction, log_probs.dtype());
}

}  // namespace sampan::op
