#include "schema/optimizer.h"

#include <algorithm>

#include "backends/gpu/kernel.h"
#include "core/geometry.h"

namespace sampan::gpu {
namespace {

/// Whether all are real tensors on the device, of the parameter's dtype, that one thread for each
/// position can update.
bool update_together(Span<Tensor> tensors) {
  const Tensor& param = tensors[0];
  return is_floating(param.dtype()) && std::ranges::all_of(tensors, [&](const Tensor& other) {
           return !other.defined() ||
                  (other.dtype() == param.dtype() && other.device() == param.device() &&
                   is_disjoint(other.layout()) && overlap(other, param) != Overlap::Partial);
         });
}

template <class Args>
Launch step_of(const char* name, const Args& a, double penalty,
               SmallVector<Launch::Named, 8> arrays) {
  arrays.insert(0, {"param", a.param});
  arrays.push_back({"grad", a.grad});
  Launch launch("optimizer", name, kernel_dtype(a.param.dtype()), a.param.extents(), arrays);
  launch.real("lr", a.lr).real("sign", a.maximize ? -1 : 1).real("penalty", penalty);
  return launch;
}

bool accepts_sgd(const op::RawSgdStep& a) {
  return update_together({a.param, a.grad, a.momentum_buffer});
}

void run_sgd(const op::RawSgdStep& a, Outputs /*out*/) {
  const Array velocity = a.momentum == 0 ? Array() : Array(a.momentum_buffer);
  Launch launch = step_of("sgd", a, a.weight_decay,
                          {{"velocity", velocity}, {"earlier", a.first ? Array() : velocity}});
  launch.option("nesterov", a.nesterov).real("momentum", a.momentum).real("take", 1 - a.dampening);
  launch.run_elementwise();
}

bool accepts_adam(const op::RawAdamStep& a) {
  return a.step.device() == a.param.device() &&
         update_together({a.param, a.grad, a.exp_avg, a.exp_avg_sq, a.max_exp_avg_sq});
}

void run_adam(const op::RawAdamStep& a, Outputs /*out*/) {
  const Array rates = Array::temporary(2, kernel_dtype(a.param.dtype()));
  Launch count("optimizer", "adam_rates", DType::Float64, 2, {{"step", a.step}, {"rates", rates}});
  count.real("lr", a.lr).real("beta1", a.beta1).real("beta2", a.beta2).run(1);

  Launch launch = step_of("adam", a, a.decoupled ? 0 : a.weight_decay,
                          {{"mean", a.exp_avg},
                           {"power", a.exp_avg_sq},
                           {"peak", a.max_exp_avg_sq},
                           {"rate", rates.without_dims(0)},
                           {"unbias", rates.narrowed(0, 1, 1).without_dims(0)}});
  launch.real("beta1", a.beta1).real("take1", 1 - a.beta1);
  launch.real("beta2", a.beta2).real("take2", 1 - a.beta2).real("eps", a.eps);
  launch.real("shrink", a.decoupled ? 1 - a.lr * a.weight_decay : 1).run_elementwise();
}

bool accepts_adadelta(const op::RawAdadeltaStep& a) {
  return update_together({a.param, a.grad, a.square_avg, a.acc_delta});
}

void run_adadelta(const op::RawAdadeltaStep& a, Outputs /*out*/) {
  Launch launch =
      step_of("adadelta", a, a.weight_decay, {{"power", a.square_avg}, {"travel", a.acc_delta}});
  launch.real("rho", a.rho).real("take", 1 - a.rho).real("eps", a.eps).run_elementwise();
}

}  // namespace

SAMPAN_GPU_KERNEL(RawSgdStep, run_sgd, accepts_sgd);
SAMPAN_GPU_KERNEL(RawAdamStep, run_adam, accepts_adam);
SAMPAN_GPU_KERNEL(RawAdadeltaStep, run_adadelta, accepts_adadelta);

}  // namespace sampan::gpu
