#include "schema/sampling.h"

#include <limits>

#include "ops/rules.h"
#include "schema/check.h"
#include "schema/random.h"

namespace sampan::op {
namespace {

/// Beyond this, float64 no longer counts one by one.
constexpr double kLargestCount = 0x1p53;

Layouts like_parameters(const Tensor& first, const Tensor& second = {}) {
  for (const Tensor& tensor : {first, second}) {
    SAMPAN_CHECK(!tensor.defined() || (tensor.dtype() == DType::Float64 && tensor.is_contiguous() &&
                                       tensor.shape() == first.shape()),
                 RuntimeError, "parameters must be contiguous float64 tensors of one shape");
  }
  return {Layout(first.shape(), DType::Float64)};
}

void check_key(const Tensor& key) {
  SAMPAN_CHECK(key.dtype() == DType::Int64 && key.numel() == 2, RuntimeError,
               "a key is two int64, but got {} of shape {}", key.dtype(), key.shape());
}

Tensor parameter(const Tensor& tensor, double highest, std::string_view name) {
  require_floating(tensor, name);
  return _in_range(contiguous(to(tensor, DType::Float64)), 0, highest, name);
}

double smallest_normal(DType dtype) {
  if (dtype == DType::Float64) return std::numeric_limits<double>::min();
  return dtype == DType::Float16 ? 0x1p-14 : std::numeric_limits<float>::min();
}

}  // namespace

Layouts RawGammaDraws::infer() const {
  check_key(key);
  return like_parameters(shape);
}

Grads RawGammaDraws::derivative(const Backward& b) const {
  return {Tensor{}, b.grad() * _gamma_slope(shape, b.result())};
}

Layouts RawGammaSlope::infer() const { return like_parameters(shape, value); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the schema declares it
Grads RawGammaSlope::derivative(const Backward& /*b*/) const {
  SAMPAN_CHECK(false, NotImplementedError, "gamma variates have no second derivative");
  return {};
}

Layouts RawCountDraws::infer() const {
  check_key(key);
  return like_parameters(rate, trials);
}

Tensor StandardGamma::composite() const {
  const Tensor shapes = parameter(input, std::numeric_limits<double>::max(), "the shapes");
  const Tensor draws = _gamma_draws(_random_key(generator, input.device()), shapes);
  return to(clamp(draws, smallest_normal(input.dtype())), input.dtype());
}

Tensor Poisson::composite() const {
  const Tensor rates = parameter(detach(input), kLargestCount, "the rates");
  return to(_count_draws(_random_key(generator, input.device()), rates, {}), input.dtype());
}

Tensor Binomial::composite() const {
  const Shape shape = broadcast_shapes(count.shape(), prob.shape());
  const Tensor trials = parameter(expand(detach(count), shape), kLargestCount, "count");
  const Tensor chances = parameter(expand(detach(prob), shape), 1, "prob");
  return to(_count_draws(_random_key(generator, count.device()), chances, trials), count.dtype());
}

}  // namespace sampan::op
