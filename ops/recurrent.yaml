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
    _recurrence(Tensor from_input, Tensor weight, Tensor? bias, Tensor hidden, Tensor? cell, bool
    reverse) -> (Tensor hiddens, Tensor cells, Tensor from_hidden)
  doc: >-
    The states after each step of an LSTM, or with no cell of a GRU. from_input is (steps, batch,
    gates). Backward gives the weight its gradient in one product, and not one for each step.
  kind: fused
  first_order: true
  differentiable_outputs: 2
  grad: {from_input: &history [hiddens, cells, from_hidden], weight: *history, bias: *history,
    hidden: *history, cell: *history}

- op: >-
    _recurrence_backward(Tensor hiddens_grad, Tensor? cells_grad, Tensor from_input, Tensor
    from_hidden, Tensor weight, Tensor states, bool reverse) -> (Tensor from_input_grad, Tensor
    from_hidden_grad, Tensor hidden_grad, Tensor cell_grad)
  doc: >-
    The gradients of _recurrence. states is what each step began with: an LSTM's cell, or a GRU's
    hidden state. Only an LSTM has cells_grad and cell_grad, and only a GRU from_hidden_grad.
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
