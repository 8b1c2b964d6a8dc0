# Weights as small integers. Python reaches these through sampan.nn.quantization.
#
# codes is int8 of shape (rows, groups, bytes), and scales is (rows, groups). A weight is its signed
# code times its group's scale. With 4 bits, the low halves of a group's bytes hold its first half.
# A row may be padded at its end.

- defaults: {python: [private]}

- op: _quantize_rows(Tensor weight, int bits, int group_size) -> (Tensor codes, Tensor scales)
  doc: The codes and scales that stand for a matrix.

- op: _dequantize_rows(Tensor codes, Tensor scales, int bits, SymInt columns) -> Tensor
  doc: The first columns of the matrix that codes and scales stand for.

- op: _quantized_linear(Tensor input, Tensor codes, Tensor scales, Tensor? bias, int bits) -> Tensor
  doc: linear with the weight that codes and scales stand for.
  kind: fused
  grad: {input: [codes, scales], scales: [input, codes, scales], bias: []}
  autocast: widest
