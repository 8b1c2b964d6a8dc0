// Optimizer steps, each in one pass over the parameter and its state.

// No penalty must not turn an infinite parameter into NaN.
#define GRADIENT(e) (penalty != 0 ? fma(param_[e], penalty, grad_[e] * sign) : grad_[e] * sign)

#ifdef KERNEL_sgd
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  READ(param);
  READ(grad);
  READ(earlier);
  EACH(e) {
    C g = GRADIENT(e);
    if (PRESENT(velocity)) {
      earlier_[e] = PRESENT(earlier) ? fma(earlier_[e], momentum, g * take) : g;
      g = nesterov ? fma(earlier_[e], momentum, g) : earlier_[e];
    }
    param_[e] = fma(-g, lr, param_[e]);
  }
  WRITE(velocity, earlier_);
  WRITE(param, param_);
}
#endif

#ifdef KERNEL_adam_rates
// One thread counts the step, so that a replayed graph does too.
KERNEL {
  ARGUMENTS;
  if (BLOCK != 0 || THREAD != 0) return;
  const C steps = rounded(step.type, load(step, 0) + 1);
  store(step, 0, steps);
  store(rates, 0, lr / (1 - pow(beta1, steps)));
  store(rates, 1, 1 / sqrt(1 - pow(beta2, steps)));
}
#endif

#ifdef KERNEL_adam
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  READ(param);
  READ(grad);
  READ(mean);
  READ(power);
  READ(peak);
  EACH(e) {
    const C g = GRADIENT(e);
    mean_[e] = fma(mean_[e], beta1, g * take1);
    power_[e] = fma(power_[e], beta2, g * take2 * g);
    peak_[e] = PRESENT(peak) && peak_[e] > power_[e] ? peak_[e] : power_[e];
    const C direction = mean_[e] / fma(sqrt(peak_[e]), load(unbias, 0), eps);
    param_[e] = fma(-direction, load(rate, 0), param_[e] * shrink);
  }
  WRITE(mean, mean_);
  WRITE(power, power_);
  WRITE(peak, peak_);
  WRITE(param, param_);
}
#endif

#ifdef KERNEL_adadelta
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  READ(param);
  READ(grad);
  READ(power);
  READ(travel);
  EACH(e) {
    const C g = GRADIENT(e);
    power_[e] = fma(power_[e], rho, g * take * g);
    const C delta = sqrt((travel_[e] + eps) / (power_[e] + eps)) * g;
    travel_[e] = fma(travel_[e], rho, delta * take * delta);
    param_[e] = fma(-delta, lr, param_[e]);
  }
  WRITE(power, power_);
  WRITE(travel, travel_);
  WRITE(param, param_);
}
#endif
