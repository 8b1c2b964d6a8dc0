# One update of one parameter, in place. Call them with gradients off. A complex
# parameter is treated as the pairs of its parts.

- defaults: {complex: explicit}

- op: >-
    _sgd_step(Tensor param, Tensor grad, Tensor? momentum_buffer, float lr, float momentum, float
    dampening, float weight_decay, bool nesterov, bool maximize, bool first) -> ()
  doc: Gradient descent with momentum. On the first step the buffer is written without being read.
  kind: fused
  mutates: [param, momentum_buffer]

- op: >-
    _adam_step(Tensor param, Tensor grad, Tensor exp_avg, Tensor exp_avg_sq, Tensor?
    max_exp_avg_sq, Tensor step, float lr, float beta1, float beta2, float eps, float weight_decay,
    bool decoupled, bool maximize) -> ()
  doc: Adam; AdamW if decoupled, and AMSGrad with max_exp_avg_sq. Increments step first.
  kind: fused
  mutates: [param, exp_avg, exp_avg_sq, max_exp_avg_sq, step]

- op: >-
    _adadelta_step(Tensor param, Tensor grad, Tensor square_avg, Tensor acc_delta, float lr, float
    rho, float eps, float weight_decay, bool maximize) -> ()
  doc: Adadelta.
  kind: fused
  mutates: [param, square_avg, acc_delta]

- op: >-
    _rmsprop_step(Tensor param, Tensor grad, Tensor square_avg, Tensor? grad_avg, Tensor?
    momentum_buffer, float lr, float alpha, float eps, float weight_decay, float momentum, bool
    maximize) -> ()
  doc: RMSprop; centered with grad_avg.

- op: >-
    _adagrad_step(Tensor param, Tensor grad, Tensor sum, Tensor step, float lr, float lr_decay,
    float eps, float weight_decay, bool maximize) -> ()
  doc: Adagrad. Increments step first.
