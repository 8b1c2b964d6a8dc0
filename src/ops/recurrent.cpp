#include "schema/recurrent.h"

#include "ops/rules.h"
#include "sampan/autograd.h"
#include "sampan/ops/activation.h"
#include "schema/matrix.h"

namespace sampan::op {
namespace {

void check_gates(const Tensor& from_input, const Tensor& from_hidden, const Tensor& state,
                 int64_t gates) {
  require_floating(state, "the state");
  SAMPAN_CHECK(state.dim() == 2, RuntimeError, "the state must be a matrix, but has shape {}",
               state.shape());
  const Shape shape = {state.size(0), state.size(1) * gates};
  for (const Tensor& product : {from_input, from_hidden}) {
    SAMPAN_CHECK(product.shape() == ShapeRef(shape) && product.dtype() == state.dtype(),
                 RuntimeError, "a {} state of shape {} needs {} gates, but got {} of shape {}",
                 state.dtype(), state.shape(), gates, product.dtype(), product.shape());
  }
}

void check_gradient(const Tensor& grad, const Tensor& state) {
  SAMPAN_CHECK(grad.shape() == state.shape() && grad.dtype() == state.dtype(), RuntimeError,
               "a {} gradient of shape {} does not fit a {} state of shape {}", grad.dtype(),
               grad.shape(), state.dtype(), state.shape());
}

Layout fresh(const Tensor& like) { return {like.shape(), like.dtype()}; }

Tensors gates_of(const Tensor& product, int64_t gates) {
  return split_with_sizes(product, Shape(gates, product.size(1) / gates), 1);
}

/// The state after one step. An LSTM's cell stays in the dtype that the arithmetic runs in.
Tensors advance(const RecurrentLayer& a, const Tensor& step, const Tensors& state) {
  const DType dtype = step.dtype();
  const Tensor from_input = contiguous(widen(step));
  const Tensor from_hidden = contiguous(widen(linear(state[0], a.weight_hh, a.bias_hh)));
  if (a.mode == "GRU") {
    return {to(_gru_gates(from_input, from_hidden, contiguous(widen(state[0]))), dtype)};
  }
  if (a.mode != "LSTM") {
    const Tensor total = from_input + from_hidden;
    return {to(a.mode == "RNN_TANH" ? tanh(total) : relu(total), dtype)};
  }
  const auto [wide, cell] = _lstm_gates(from_input, from_hidden, contiguous(widen(state[1])));
  const Tensor hidden = to(wide, dtype);
  return {a.weight_hr.defined() ? linear(hidden, a.weight_hr) : hidden, cell};
}

void check_layer(const RecurrentLayer& a) {
  const bool lstm = a.mode == "LSTM";
  SAMPAN_CHECK(lstm || a.mode == "GRU" || a.mode == "RNN_TANH" || a.mode == "RNN_RELU", ValueError,
               "mode must be 'LSTM', 'GRU', 'RNN_TANH' or 'RNN_RELU', but it is '{}'", a.mode);
  SAMPAN_CHECK(a.state.size() == (lstm ? 2U : 1U), RuntimeError,
               "mode '{}' cannot take a state of {} tensors", a.mode, a.state.size());
  SAMPAN_CHECK(lstm || !a.weight_hr.defined(), ValueError, "only an LSTM has a projection");
  require_floating(a.input);
  const bool packed = !a.batch_sizes.empty();
  SAMPAN_CHECK(a.input.dim() == (packed ? 2 : 3) && (packed || a.input.size(0) > 0), RuntimeError,
               "input needs {} dimensions and at least one step, but has shape {}", packed ? 2 : 3,
               a.input.shape());
  for (size_t i = 1; i < a.batch_sizes.size(); ++i) {
    SAMPAN_CHECK(a.batch_sizes[i] <= a.batch_sizes[i - 1], ValueError,
                 "batch_sizes must not grow, but they are {}", a.batch_sizes);
  }
  SAMPAN_CHECK(a.weight_ih.dim() == 2 && a.weight_hh.dim() == 2 &&
                   a.weight_ih.size(0) == a.weight_hh.size(0),
               RuntimeError, "weights of shapes {} and {} do not make the same gates",
               a.weight_ih.shape(), a.weight_hh.shape());
  const SymInt batch = packed ? a.batch_sizes[0] : a.input.size(1);
  for (const Tensor& part : a.state) {
    SAMPAN_CHECK(part.dim() == 2 && part.size(0) == batch && part.dtype() == a.input.dtype(),
                 RuntimeError, "the state must be a {} matrix of {} rows, but is {} of shape {}",
                 a.input.dtype(), batch, part.dtype(), part.shape());
  }
}

void check_recurrence(const Tensor& from_input, const Tensor& weight, int64_t gates) {
  require_floating(from_input);
  SAMPAN_CHECK(from_input.dim() == 3 && from_input.size(0) > 0 && weight.dim() == 2 &&
                   weight.size(0) == weight.size(1) * gates &&
                   from_input.size(2) == weight.size(0) && weight.dtype() == from_input.dtype(),
               RuntimeError, "a {} weight of shape {} does not make {} gates like {} of shape {}",
               weight.dtype(), weight.shape(), gates, from_input.dtype(), from_input.shape());
}

void check_operand(const Tensor& operand, ShapeRef shape, DType dtype) {
  SAMPAN_CHECK(!operand.defined() || (operand.shape() == shape && operand.dtype() == dtype),
               RuntimeError, "expected {} of shape {}, but got {} of shape {}", dtype, shape,
               operand.dtype(), operand.shape());
}

/// The state that each step began with.
Tensor states_before(const Tensor& first, const Tensor& after, bool reverse) {
  const Tensor others = narrow(after, 0, reverse ? 1 : 0, after.size(0) - 1);
  return reverse ? cat({others, unsqueeze(first, 0)}) : cat({unsqueeze(first, 0), others});
}

bool suits_whole_sequence(const RecurrentLayer& a, const Tensor& products) {
  // _recurrence keeps every step's gates. That is a waste of much memory if no backward follows.
  constexpr int64_t kManyGates = 1 << 22;
  const SymInt gates = products.numel();
  if (!is_grad_enabled() && !gates.is_symbolic() && gates > kManyGates) return false;
  return !a.weight_hr.defined() && !is_half(products.dtype()) && !a.mode.starts_with("RNN");
}

/// The layer's results by way of _recurrence.
Tensors whole_sequence(const RecurrentLayer& a, const Tensor& products) {
  const bool lstm = a.mode == "LSTM";
  const auto [hiddens, cells, unused] = _recurrence(products, a.weight_hh, a.bias_hh, a.state[0],
                                                    lstm ? a.state[1] : Tensor(), a.reverse);
  // Copies, which the caller may overwrite before backward.
  Tensors results = {clone(hiddens), clone(select(hiddens, 0, a.reverse ? 0 : -1))};
  if (lstm) results.push_back(clone(select(cells, 0, a.reverse ? 0 : -1)));
  return results;
}

}  // namespace

Layouts RawLstmGates::infer() const {
  check_gates(from_input, from_hidden, state, 4);
  return {fresh(state), fresh(state)};
}

std::array<Tensor, 2> RawLstmGates::composite() const {
  check_gates(from_input, from_hidden, state, 4);
  const Tensors gate = gates_of(from_input + from_hidden, 4);
  const Tensor cell = sigmoid(gate[1]) * state + sigmoid(gate[0]) * tanh(gate[2]);
  return {sigmoid(gate[3]) * tanh(cell), cell};
}

Grads RawLstmGates::derivative(const Backward& b) const {
  const auto given = [&](int i) { return b.grad(i).defined() ? b.grad(i) : zeros_like(state); };
  const auto [gates, previous] = _lstm_gates_backward(contiguous(given(0)), contiguous(given(1)),
                                                      from_input, from_hidden, state);
  return {gates, gates, previous};
}

Layouts RawLstmGatesBackward::infer() const {
  check_gates(from_input, from_hidden, state, 4);
  check_gradient(hidden_grad, state);
  check_gradient(cell_grad, state);
  return {fresh(from_input), fresh(state)};
}

Layouts RawGruGates::infer() const {
  check_gates(from_input, from_hidden, state, 3);
  return {fresh(state)};
}

Tensor RawGruGates::composite() const {
  check_gates(from_input, from_hidden, state, 3);
  const Tensors x = gates_of(from_input, 3);
  const Tensors h = gates_of(from_hidden, 3);
  const Tensor candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
  return candidate + sigmoid(x[1] + h[1]) * (state - candidate);
}

Grads RawGruGates::derivative(const Backward& b) const {
  const auto [x, h, previous] =
      _gru_gates_backward(contiguous(b.grad()), from_input, from_hidden, state);
  return {x, h, previous};
}

Layouts RawGruGatesBackward::infer() const {
  check_gates(from_input, from_hidden, state, 3);
  check_gradient(grad, state);
  return {fresh(from_input), fresh(from_input), fresh(state)};
}

Layouts RawRecurrence::infer() const {
  check_recurrence(from_input, weight, cell.defined() ? 4 : 3);
  const DType dtype = from_input.dtype();
  const Layout states({from_input.size(0), from_input.size(1), weight.size(1)}, dtype);
  check_operand(bias, weight.size(0), dtype);
  for (const Tensor& state : {hidden, cell}) {
    check_operand(state, ShapeRef(states.shape).drop_first(1), dtype);
  }
  return {states, cell.defined() ? states : Layout(), fresh(from_input)};
}

std::array<Tensor, 3> RawRecurrence::composite() const {
  infer();
  Tensors hiddens = unbind(from_input);
  Tensors cells(hiddens.size());
  std::array<Tensor, 2> state = {hidden, cell};
  for (size_t i = 0; i < hiddens.size(); ++i) {
    const size_t step = reverse ? hiddens.size() - 1 - i : i;
    const Tensor from_hidden = linear(state[0], weight, bias);
    state = cell.defined() ? _lstm_gates(hiddens[step], from_hidden, state[1])
                           : std::array{_gru_gates(hiddens[step], from_hidden, state[0]), Tensor()};
    hiddens[step] = state[0];
    cells[step] = state[1];
  }
  return {stack(hiddens), cell.defined() ? stack(cells) : Tensor(), Tensor()};
}

Grads RawRecurrence::derivative(const Backward& b) const {
  const bool lstm = cell.defined();
  const auto given = [&](int i) {
    return b.grad(i).defined() ? b.grad(i) : zeros_like(b.result(i));
  };
  const Tensor previous = states_before(hidden, b.result(0), reverse);
  const auto [input_grad, own_grad, hidden_grad, cell_grad] =
      _recurrence_backward(given(0), lstm ? given(1) : Tensor(), from_input, b.result(2), weight,
                           lstm ? states_before(cell, b.result(1), reverse) : previous, reverse);
  const Tensor rows = flatten(lstm ? input_grad : own_grad, 0, 1);
  return {input_grad,
          b.needs(weight) ? _matmul(rows, flatten(previous, 0, 1), {}, true, false) : Tensor(),
          b.needs(bias) ? rows : Tensor(), hidden_grad, cell_grad};
}

Layouts RawRecurrenceBackward::infer() const {
  const bool lstm = cells_grad.defined();
  check_recurrence(from_input, weight, lstm ? 4 : 3);
  const DType dtype = from_input.dtype();
  check_operand(from_hidden, from_input.shape(), dtype);
  for (const Tensor& history : {hiddens_grad, cells_grad, states}) {
    check_operand(history, {from_input.size(0), from_input.size(1), weight.size(1)}, dtype);
  }
  const Layout state(states.shape().drop_first(1), dtype);
  return {fresh(from_input), lstm ? Layout() : fresh(from_input), state, lstm ? state : Layout()};
}

Tensors RecurrentLayer::composite() const {
  check_layer(*this);
  const bool packed = !batch_sizes.empty();
  const Tensor products = linear(input, weight_ih, bias_ih);
  if (!packed && suits_whole_sequence(*this, products)) return whole_sequence(*this, products);
  Tensors steps = packed ? split_with_sizes(products, batch_sizes) : unbind(products);
  Tensors current(state);
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reverse ? steps.size() - 1 - i : i];
    // The sequences that do not reach this step are the last rows, and keep their state.
    const SymInt active = step.size(0);
    const SymInt idle = current[0].size(0) - active;
    Tensors next = current;
    if (idle != 0) {
      for (Tensor& part : next) part = narrow(part, 0, 0, active);
    }
    next = advance(*this, step, next);
    step = next[0];
    for (size_t k = 0; k < next.size(); ++k) {
      current[k] = idle == 0 ? next[k] : cat({next[k], narrow(current[k], 0, active, idle)});
    }
  }
  Tensors results = {packed ? cat(steps) : stack(steps)};
  for (const Tensor& part : current) results.push_back(to(part, input.dtype()));
  return results;
}

}  // namespace sampan::op
