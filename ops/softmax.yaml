# Turning scores into probabilities.

- op: _softmax(Tensor input, int dim, bool logarithm) -> Tensor
  doc: softmax or log_softmax of a float32 or float64 tensor.
  kind: fused
  grad: {input: [result]}

- op: _softmax_backward(Tensor grad, Tensor output, int dim, bool logarithm) -> Tensor
  doc: The gradient of _softmax's input, from that of its output.
  kind: fused
  grad: {grad: [output], output: [grad, output]}

- op: softmax(Tensor input, int dim, DType? dtype=None) -> Tensor
  doc: exp(input), scaled to sum to 1 along dim. input is first converted to dtype.

- op: log_softmax(Tensor input, int dim, DType? dtype=None) -> Tensor
  doc: The logarithm of softmax, accurate where that would underflow.
