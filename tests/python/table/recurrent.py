import numpy as np
from scipy.special import expit

import sampan as torch
from harness import Call, Data, OpCase, Raises, Scaled

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def step(mode, x, h, state):
    if mode == "LSTM":
        admit, keep, candidate, emit = np.split(x + h, 4)
        cell = expit(keep) * state[1] + expit(admit) * np.tanh(candidate)
        return [expit(emit) * np.tanh(cell), cell]
    if mode == "GRU":
        reset, keep, _ = np.split(expit(x + h), 3)
        candidate = np.tanh(np.split(x, 3)[2] + reset * np.split(h, 3)[2])
        return [(1 - keep) * candidate + keep * state[0]]
    return [np.tanh(x + h) if mode == "RNN_TANH" else np.maximum(x + h, 0)]


def layer(mode, x, w_ih, w_hh, b_ih, b_hh, w_hr, state, batch_sizes=None, reverse=False):
    """One sequence at a time."""
    sizes = batch_sizes or [x.shape[1]] * len(x)
    rows, starts = x.reshape(-1, x.shape[-1]), np.cumsum([0, *sizes])
    output, final = np.zeros((len(rows), w_hh.shape[1])), [part.copy() for part in state]
    for i in range(sizes[0]):
        own = [part[i] for part in state]
        places = [start + i for start, size in zip(starts, sizes, strict=False) if i < size]
        for row in places[::-1] if reverse else places:
            from_input = w_ih @ rows[row] + (0 if b_ih is None else b_ih)
            own = step(mode, from_input, w_hh @ own[0] + (0 if b_hh is None else b_hh), own)
            output[row] = own[0] = own[0] if w_hr is None else w_hr @ own[0]
        for part, value in zip(final, own, strict=True):
            part[i] = value
    return output.reshape(*x.shape[:-1], w_hh.shape[1]), *final


def call(mode, steps, batch, hidden, *options, bias=True, projected=0):
    def small(*shape):
        return Data(*shape, low=-0.5, high=0.5)

    rows, width = GATES[mode] * hidden, projected or hidden
    biases = [small(rows) if bias else None] * 2
    state = [small(batch, width), small(batch, hidden)][: 1 + (mode == "LSTM")]
    projection = small(projected, hidden) if projected else None
    weights = small(rows, 2), small(rows, width), *biases, projection
    return Call(mode, Data(*steps, 2), *weights, state, *options)


CASES = [
    OpCase(
        "recurrent_layer",
        function=lambda *args: tuple(torch._C._private.recurrent_layer(*args)),
        reference=layer,
        samples=lambda n: [
            call("LSTM", (2, n), n, 11),
            call("GRU", (2, n), n, 9, None, True),
            call("LSTM", (3, 2), 2, 3, None, True, bias=False),
            call("GRU", (3, 2), 2, 3),
            call("LSTM", (6,), 3, 3, [3, 2, 1], True, bias=False, projected=2),
            call("RNN_TANH", (3,), 2, 3, [2, 1]),
            call("RNN_RELU", (2, 1), 1, 3),
        ],
        sizes=(5,),
        tolerance=Scaled(16, half=4),
        errors=[
            Raises(RuntimeError, "3 rows", call("GRU", (2, 3), 2, 4)),
            Raises(RuntimeError, "at least one step", call("GRU", (0, 2), 2, 4)),
            Raises(ValueError, "must not grow", call("GRU", (3,), 1, 4, [1, 2])),
        ],
    )
]
