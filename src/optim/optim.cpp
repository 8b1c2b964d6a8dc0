#include "sampan/optim.h"

#include <cmath>
#include <unordered_set>

#include "core/check.h"
#include "sampan/autograd.h"
#include "sampan/ops/creation.h"
#include "schema/optimizer.h"

namespace sampan::optim {
namespace {

void check_range(std::string_view option, double value, double below = INFINITY) {
  SAMPAN_CHECK(value >= 0 && value < below, ValueError, "{} must be in [0, {}), but it is {}",
               option, below, value);
}

}  // namespace

Optimizer::Optimizer(const std::vector<Tensor>& parameters) {
  SAMPAN_CHECK(!parameters.empty(), ValueError, "an optimizer needs at least one parameter");
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& parameter : parameters) {
    SAMPAN_CHECK(parameter.defined() && is_floating(parameter.dtype()) && is_leaf(parameter),
                 ValueError, "an optimizer's parameter {} is not a floating-point leaf tensor",
                 slots_.size());
    SAMPAN_CHECK(seen.insert(&parameter.impl()).second, ValueError,
                 "an optimizer's parameter {} repeats an earlier one", slots_.size());
    slots_.push_back({parameter, {}});
  }
}

void Optimizer::step() {
  check_options();
  const GradMode no_grad(false);
  for (Slot& slot : slots_) {
    const Tensor gradient = get_grad(slot.parameter);
    if (gradient.defined()) update(slot.parameter, gradient, slot.state);
  }
}

void Optimizer::zero_grad() {
  for (const Slot& slot : slots_) set_grad(slot.parameter, {});
}

void SGD::check_options() const {
  check_range("SGD: lr", options.lr);
  check_range("SGD: momentum", options.momentum);
  check_range("SGD: weight_decay", options.weight_decay);
  SAMPAN_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0), ValueError,
               "SGD: nesterov needs momentum and no dampening, but they are {} and {}",
               options.momentum, options.dampening);
}

void SGD::update(const Tensor& parameter, const Tensor& grad, Tensors& state) const {
  const bool first = state.empty();
  if (first && options.momentum != 0) state.push_back(zeros_like(parameter));
  _sgd_step(parameter, grad, options.momentum != 0 ? state[0] : Tensor(), options.lr,
            options.momentum, options.dampening, options.weight_decay, options.nesterov,
            /*maximize=*/false, first);
}

void AdamW::check_options() const {
  check_range("AdamW: lr", options.lr);
  check_range("AdamW: beta1", options.beta1, 1);
  check_range("AdamW: beta2", options.beta2, 1);
  check_range("AdamW: eps", options.eps);
  check_range("AdamW: weight_decay", options.weight_decay);
}

void AdamW::update(const Tensor& parameter, const Tensor& grad, Tensors& state) const {
  if (state.empty()) {
    state.push_back(zeros_like(parameter));
    state.push_back(zeros_like(parameter));
    state.push_back(zeros({}, DType::Float32));
  }
  _adam_step(parameter, grad, state[0], state[1], /*max_exp_avg_sq=*/{}, /*step=*/state[2],
             options.lr, options.beta1, options.beta2, options.eps, options.weight_decay,
             /*decoupled=*/true, /*maximize=*/false);
}

}  // namespace sampan::optim
