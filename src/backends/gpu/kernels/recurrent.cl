// The gates of recurrent cells. x and h are the first gate of each product, and `spacing` leads to
// the next gate in those and in their gradients. Without `grad` this is the forward pass.

#define GATE(array, k) load(moved(HERE(array), (k) * spacing[array.slot]), 0)
#define SET_GATE(array, k, value) store(moved(HERE(array), (k) * spacing[array.slot]), 0, value)

FUNCTION C before_sigmoid(C y, C grad) { return grad * (y * (1 - y)); }
FUNCTION C before_tanh(C y, C grad) { return grad * fma(-y, y, (C)1); }

#ifdef KERNEL_lstm
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  const C admit = sigmoid(GATE(x, 0) + GATE(h, 0));
  const C keep = sigmoid(GATE(x, 1) + GATE(h, 1));
  const C candidate = tanh(GATE(x, 2) + GATE(h, 2));
  const C emit = sigmoid(GATE(x, 3) + GATE(h, 3));
  const C previous = load(HERE(state), 0);
  const C cell = fma(keep, previous, admit * candidate);
  const C squashed = tanh(cell);
  if (!PRESENT(grad)) {
    store(HERE(out), 0, emit * squashed);
    store(HERE(state_out), 0, cell);
    return;
  }
  const C outer = load(HERE(grad), 0);
  const C inner = load(HERE(cell_grad), 0) + before_tanh(squashed, outer * emit);
  SET_GATE(out, 0, before_sigmoid(admit, inner * candidate));
  SET_GATE(out, 1, before_sigmoid(keep, inner * previous));
  SET_GATE(out, 2, before_tanh(candidate, inner * admit));
  SET_GATE(out, 3, before_sigmoid(emit, outer * squashed));
  store(HERE(state_out), 0, inner * keep);
}
#endif

#ifdef KERNEL_gru
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  const C reset = sigmoid(GATE(x, 0) + GATE(h, 0));
  const C keep = sigmoid(GATE(x, 1) + GATE(h, 1));
  const C recalled = GATE(h, 2);
  const C candidate = tanh(fma(reset, recalled, GATE(x, 2)));
  const C gap = load(HERE(state), 0) - candidate;
  if (!PRESENT(grad)) {
    store(HERE(out), 0, fma(keep, gap, candidate));
    return;
  }
  const C outer = load(HERE(grad), 0);
  const C inner = before_tanh(candidate, fma(-outer, keep, outer));
  for (int k = 0; k < 3; ++k) {
    const C value = k == 0 ? before_sigmoid(reset, inner * recalled) : before_sigmoid(keep, outer * gap);
    SET_GATE(out, k, k < 2 ? value : inner);
    SET_GATE(h_out, k, k < 2 ? value : inner * reset);
  }
  store(HERE(state_out), 0, outer * keep);
}
#endif
