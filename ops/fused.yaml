# Fused operations for transformers. Python reaches them through sampan.nn.fused.
#
# The private operations work along the last dimension. Their last four arguments are the fields of
# Quantizer (core/fused.h).

- defaults: {python: [private]}

- op: >-
    _residual_norm(Tensor input, Tensor? bias, Tensor? residual, Tensor? weight, Tensor? shift,
    Tensor? key, float p, float scale, float alpha, int norm, float eps, bool returns_sum, float
    gain, bool ties_away, float low, float high) -> (Tensor output, Tensor sum, Tensor mean, Tensor
    variance, Tensor rstd, Tensor kept)
  doc: >-
    A Norm (core/fused.h) of scale * kept * (input + bias) + alpha * residual, times weight, plus
    shift. With a key, kept is the mask of _dropout. A sum that is returned is normalised as rounded.
  kind: fused
  first_order: true
  differentiable_outputs: 2
  grad: {input: &statistics [sum, mean, rstd, kept], bias: *statistics, residual: *statistics,
    weight: *statistics, shift: *statistics}

- op: >-
    _residual_norm_backward(Tensor? grad, Tensor? sum_grad, Tensor input, Tensor? bias, Tensor?
    residual, Tensor? weight, Tensor? sum, Tensor? mean, Tensor? rstd, Tensor? kept, float scale,
    float alpha, bool for_input, bool for_bias, bool for_residual, bool for_weight, bool for_shift)
    -> (Tensor input_grad, Tensor bias_grad, Tensor residual_grad, Tensor weight_grad, Tensor
    shift_grad)
  doc: The gradients of _residual_norm that are asked for.
  kind: primitive

- op: >-
    _bias_act(Tensor input, Tensor? scales, Tensor? bias, Tensor? shift, Tensor? smooth, int method,
    DType dtype, float gain, bool ties_away, float low, float high) -> Tensor
  doc: An ActMethod (core/fused.h) of input * scales + bias, plus shift, times smooth.
  kind: fused
  first_order: true
  grad: {input: [], scales: [], bias: [], shift: [], smooth: []}

- op: >-
    _bias_act_backward(Tensor grad, Tensor input, Tensor? scales, Tensor? bias, Tensor? shift,
    Tensor? smooth, int method, bool for_input, bool for_scales, bool for_bias, bool for_shift, bool
    for_smooth) -> (Tensor input_grad, Tensor scales_grad, Tensor bias_grad, Tensor shift_grad,
    Tensor smooth_grad)
  doc: The gradients of _bias_act that are asked for.
  kind: primitive

- op: >-
    fused_layer_norm(Tensor x, Tensor? norm_weight, Tensor? norm_bias, float epsilon, float
    residual_alpha=1.0, int begin_norm_axis=1, Tensor? bias=None, Tensor? residual=None, float
    quant_scale=-1, int quant_round_type=0, float quant_max_bound=0, float quant_min_bound=0) ->
    (Tensor out, Tensor residual_out, Tensor mean, Tensor variance)
  doc: >-
    Layer norm of x + bias + residual_alpha * residual over the dimensions from begin_norm_axis on.
    residual_out is that sum, if there is a residual. With neither norm_weight nor norm_bias, out is
    the sum and there are no statistics. A positive quant_scale makes out int8.
  autocast: widest

- op: >-
    fused_rms_norm(Tensor x, Tensor? norm_weight, Tensor? norm_bias, float epsilon, int
    begin_norm_axis, Tensor? bias=None, Tensor? residual=None, float quant_scale=-1, int
    quant_round_type=0, float quant_max_bound=0, float quant_min_bound=0) -> (Tensor out, Tensor
    residual_out, Tensor inv_var)
  doc: >-
    RMS norm of x + bias + residual over the dimensions from begin_norm_axis on. residual_out is that
    sum, if there is a residual. norm_weight is required. A positive quant_scale makes out int8.
  autocast: widest

- op: >-
    fused_bias_dropout_residual_layer_norm(Tensor x, Tensor residual, Tensor? bias=None, Tensor?
    ln_scale=None, Tensor? ln_bias=None, float dropout_rate=0.5, float ln_epsilon=1e-05, bool
    training=True, str mode='upscale_in_train') -> Tensor
  doc: >-
    Layer norm of residual + dropout(x + bias) over the last dimension. mode is 'upscale_in_train'
    or 'downscale_in_infer'.
  autocast: widest

- op: >-
    fused_bias_act(Tensor x, Tensor? bias=None, Tensor? dequant_scales=None, Tensor? shift=None,
    Tensor? smooth=None, str act_method='gelu', str compute_dtype='default', float quant_scale=-1,
    int quant_round_type=0, float quant_max_bound=0, float quant_min_bound=0) -> Tensor
  doc: >-
    (act(x * dequant_scales + bias) + shift) * smooth, where act is 'relu', 'gelu', 'fast_gelu',
    'swiglu' or 'geglu'. The last two multiply the activated first half of a row by its second half.
    An int32 x needs dequant_scales and a compute_dtype. A positive quant_scale gives int8.
