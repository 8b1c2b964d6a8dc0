from functools import partial

import numpy as np

import sampan as torch
from harness import Call, Data, Mask, OpCase, Raises, Values

Heads = partial(Data, low=-1.5, high=1.5)


def attention(query, key, value, mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ np.swapaxes(key, -1, -2) * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    largest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(np.isinf(largest), 0, largest))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1) @ value


def call(query, key, value, *args, **kwargs):
    return Call(Heads(*query), Heads(*key), Heads(*value), *args, **kwargs)


PLAIN = [(3, 4), (5, 4), (5, 2)]
BLIND = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]], bool)

CASES = [
    OpCase(
        "scaled_dot_product_attention",
        reference=attention,
        samples=lambda n: [
            call((2, 3, n, 4), (2, 3, 6, 4), (2, 3, 6, 4)),
            call((2, n, 4), (2, n, 4), (2, n, 3), is_causal=True),
            call((4, 3), (n, 3), (n, 2), is_causal=True, scale=-0.3),
            call((2, 2, 1, 4), (2, 2, n, 4), (2, 2, n, 4), Mask(2, 1, 1, n)),
            call((2, 2, n, 4), (2, 1, 3, 4), (3, 4), Mask(n, 3)),
            call((2, n, 4), (2, 3, 4), (2, 3, 4), Data(2, n, 3)),
            call((2, n, 4), (2, 3, 4), (2, 3, 4), Data(2, 1, 3, grad=False)),
            call((1, 4, n, 2), (1, 2, 3, 2), (1, 2, 3, 2), Mask(4, n, 3), enable_gqa=True),
            call((4, n, 2), (2, n, 2), (1, n, 2), is_causal=True, enable_gqa=True),
            call(*PLAIN, Values(BLIND, dtype=torch.bool)),
        ],
        edges=[call(*PLAIN, Values(np.where(BLIND, 0, -np.inf), grad=False))],
        errors=[
            Raises(RuntimeError, r"\[5, 3\]", call((3, 4), (5, 3), (5, 2))),
            Raises(RuntimeError, r"\[6, 2\]", call((3, 4), (5, 4), (6, 2))),
            Raises(RuntimeError, "floating", call(*PLAIN), torch.int64),
            Raises(RuntimeError, r"attn_mask.*\[2, 3, 5\]", call(*PLAIN, Mask(2, 3, 5))),
            Raises(RuntimeError, "int64", call(*PLAIN, Data(3, 5, dtype=torch.int64))),
            Raises(RuntimeError, "not both", call(*PLAIN, Mask(3, 5), is_causal=True)),
            Raises(RuntimeError, "dropout_p", call(*PLAIN, dropout_p=1.5)),
            Raises(RuntimeError, "divide", call((3, 2, 2), (2, 2, 2), (2, 2, 2), enable_gqa=True)),
        ],
    ),
]
