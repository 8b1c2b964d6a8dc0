// What the fused transformer operations share, and the bias and activation.

// For an int8 output: clip(round(gain * y)), with the product in float32 and NaN as 0.
FUNCTION C quantized(C y, C gain, int ties_away, C low, C high) {
  const float value = (float)y * (float)gain;
  return value != value ? 0 : smaller(larger(ties_away ? round(value) : rint(value), low), high);
}
#define QUANTIZED(y) (out.type == Int8 ? quantized(y, gain, ties_away, low, high) : (y))

// A gated activation is applied to x and multiplied by `gate`; any other has the number 1 there.
#define ACTIVATION_INPUTS                                    \
  READ(x);                                                   \
  READ(scales);                                              \
  READ(bias);                                                \
  READ(gate);                                                \
  READ(gate_scales);                                         \
  READ(gate_bias);                                           \
  READ(shift);                                               \
  READ(smooth);                                              \
  EACH(e) {                                                  \
    x_[e] = x_[e] * scales_[e] + bias_[e];                   \
    gate_[e] = gate_[e] * gate_scales_[e] + gate_bias_[e];   \
  }

#ifdef KERNEL_bias_act
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  ACTIVATION_INPUTS;
  EACH(e) x_[e] = QUANTIZED((activate(function, x_[e]) * gate_[e] + shift_[e]) * smooth_[e]);
  WRITE(out, x_);
}
#endif

#ifdef KERNEL_bias_act_backward
// `out` and `gate_grad` are the gradients after the scales, and `shifted` is for that of `smooth`.
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  ACTIVATION_INPUTS;
  READ(grad);
  EACH(e) {
    const C activated = activate(function, x_[e]);
    const C incoming = grad_[e] * smooth_[e];
    shift_[e] += activated * gate_[e];
    x_[e] = function == Relu ? (x_[e] <= 0 ? 0 : incoming)
                             : incoming * gate_[e] * activation_derivative(function, 1, x_[e], 0);
    gate_[e] = incoming * activated;
  }
  WRITE(out, x_);
  WRITE(gate_grad, gate_);
  WRITE(shifted, shift_);
}
#endif
