# Recurrent layers.

- op: >-
    _lstm_gates(Tensor from_input, Tensor from_hidden, Tensor state) -> (Tensor hidden, Tensor cell)
  doc: >-
    An LSTM step after its matrix products. A row of each product holds the input, forget, candidate
    and output gates, and state is the previous cell.
  kind: fused
  first_order: true
  grad: {from_input: [], from_hidden: [], state: []}

- op: >-
    _lstm_gates_backward(Tensor hidden_grad, Tensor cell_grad, Tensor from_input, Tensor
    from_hidden, Tensor state) -> (Tensor gates_grad, Tensor state_grad)
  doc: The gradients of _lstm_gates. Both products have the same one.
  kind: primitive

- op: _gru_gates(Tensor from_input, Tensor from_hidden, Tensor state) -> Tensor
  doc: >-
    A GRU step after its matrix products. A row of each product holds the reset, update and
    candidate gates.
  kind: fused
  first_order: true
  grad: {from_input: [], from_hidden: [], state: []}

- op: >-
    _gru_gates_backward(Tensor grad, Tensor from_input, Tensor from_hidden, Tensor state) -> (Tensor
    from_input_grad, Tensor from_hidden_grad, Tensor state_grad)
  doc: The gradients of _gru_gates.
  kind: primitive

- op: >-
    recurrent_layer(str mode, Tensor input, Tensor weight_ih, Tensor weight_hh, Tensor? bias_ih,
    Tensor? bias_hh, Tensor? weight_hr, Tensor[] state, SymInt[]? batch_sizes=None, bool
    reverse=False) -> Tensor[]
  doc: >-
    One direction of one layer whose mode is 'LSTM', 'GRU', 'RNN_TANH' or 'RNN_RELU'. input is
    (steps, batch, features), or with batch_sizes the rows of a packed sequence. state is the hidden
    state, then an LSTM's cell. The result is every step's output, followed by the final state.
  python: [private]
  autocast: lower
