from functools import partial

import numpy as np

import sampan as torch
from harness import Call, Data, Index, OpCase, Raises, Values
from sampan.nn import functional as F

Case = partial(OpCase, sizes=(5,))


def activation(name, reference, *arguments, **options):
    return Case(
        name, reference=reference, samples=lambda n: [Call(Data(n, 3), *arguments)], **options
    )


def celu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x / alpha))


def instance_norm(x, weight=None, bias=None):
    y = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    return y if weight is None else y * weight[:, None] + bias[:, None]


def local_response_norm(x, size, alpha):
    spans = [x[:, max(c - size // 2, 0) : c + (size + 1) // 2] for c in range(x.shape[1])]
    return x / (1 + alpha / size * np.stack([(span**2).sum(1) for span in spans], 1)) ** 0.75


def max_unpool(x, indices, kernel):
    out = np.zeros((len(x), x.shape[1] * kernel))
    np.put_along_axis(out, indices, x, 1)
    return out


def embedding_bag(
    x,
    table,
    offsets=None,
    mode="mean",
    per_sample_weights=None,
    include_last_offset=False,
    padding_idx=None,
):
    places = np.arange(x.size).reshape(x.shape)
    bags = (
        places
        if offsets is None
        else np.split(places, offsets)[1 : -1 if include_last_offset else None]
    )
    rows = table[x.ravel()] * (1 if per_sample_weights is None else per_sample_weights[:, None])
    out = np.zeros((len(bags), table.shape[1]))
    for i, bag in enumerate(bags):
        if kept := [k for k in bag if x.flat[k] != padding_idx]:
            out[i] = getattr(rows[kept], mode)(0)
    return out


def fractional_max_pool(x, kernel, size, draws):
    out = np.zeros((*x.shape[:2], *size))
    for at in np.ndindex(out.shape):
        window = []
        shifts = draws[at[:2]][:: -1 if len(size) == 2 else 1]
        for i, count, length, u in zip(at[2:], size, x.shape[2:], shifts, strict=True):
            stride = (length - kernel) / (count - 1)
            start = length - kernel if i == count - 1 else int((i + u) * stride) - int(u * stride)
            window.append(slice(start, start + kernel))
        out[at] = x[(*at[:2], *window)].max()
    return out


def fractional(x, kernel, size, draws):
    pool = F.fractional_max_pool2d if len(size) == 2 else F.fractional_max_pool3d
    return pool(x, kernel, size, _random_samples=draws)


def fake_quantize(x, scale, zero, low, high):
    return ((np.round(x / scale) + zero).clip(low, high) - zero) * scale


def conv_tbc(x, weight, bias):
    windows = np.lib.stride_tricks.sliding_window_view(x, len(weight), 0)
    return np.einsum("tbik,kio->tbo", windows, weight) + bias


Draws = partial(Data, low=0, high=0.99, grad=False)
STRAIGHT_THROUGH = {"first_derivatives": "its gradient is not that of its steps"}
Integers = partial(Values, dtype=torch.int64)
WORDS = Integers([0, 3, 1, 3, 2])

CASES = [
    Case(
        "embedding_bag",
        reference=embedding_bag,
        samples=lambda n: [
            Call(Index(n, 3, below=4), Data(4, 2), padding_idx=1),
            Call(WORDS, Data(4, 2), Integers([0, 3, 3]), mode="max"),
            Call(
                WORDS,
                Data(4, 2),
                Integers([0, 1, 4]),
                mode="sum",
                per_sample_weights=Data(5),
                include_last_offset=True,
            ),
        ],
        errors=[
            Raises(IndexError, "offset", Call(WORDS, Data(4, 2), Integers(bad)))
            for bad in ([1, 2], [0, 3, 2], [0, 6])
        ],
    ),
    Case(
        "prelu",
        reference=lambda x, w: np.where(x > 0, x, x * w[:, None]),
        samples=lambda n: [Call(Data(n, 3, 2), Data(3)), Call(Data(2, 3), Data(1))],
        errors=[Raises(RuntimeError, "channels", Call(Data(2, 3), Data(2)))],
    ),
    activation(
        "selu", lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))
    ),
    activation("celu", celu, 1.5, errors=[Raises(RuntimeError, "alpha", Call(Data(2), 0.0))]),
    activation("softsign", lambda x: x / (1 + np.abs(x))),
    activation("tanhshrink", lambda x: x - np.tanh(x)),
    activation("softshrink", lambda x, by: np.sign(x) * np.maximum(np.abs(x) - by, 0), 1.5),
    activation("hardshrink", lambda x, by: np.where(np.abs(x) > by, x, 0), 1.5),
    activation("threshold", lambda x, limit, value: np.where(x > limit, x, value), 1, -7),
    Case(
        "bilinear",
        reference=lambda a, b, w, bias: np.einsum("ni,kij,nj->nk", a, w, b) + bias,
        samples=lambda n: [Call(Data(n, 2), Data(n, 3), Data(4, 2, 3), Data(4))],
        errors=[Raises(RuntimeError, "do not fit", Call(Data(2, 2), Data(1, 3), Data(4, 2, 3)))],
    ),
    Case(
        "instance_norm",
        reference=instance_norm,
        samples=lambda n: [Call(Data(n, 2, 7)), Call(Data(2, 3, 6), weight=Data(3), bias=Data(3))],
        errors=[Raises(ValueError, "more than one", Call(Data(2, 3, 1)))],
    ),
    Case(
        "local_response_norm",
        reference=local_response_norm,
        samples=lambda n: [Call(Data(n, 5, 2), size, 0.5) for size in (2, 3)],
    ),
    Case(
        "max_unpool",
        function=F.max_unpool1d,
        reference=max_unpool,
        samples=lambda n: [
            Call(Data(n, 1), Index(n, 1, below=2), 2),
            Call(Data(2, 2), Values([[1, 2], [0, 3]], dtype=torch.int64), 2),
        ],
    ),
    Case(
        "fractional_max_pool",
        function=fractional,
        reference=fractional_max_pool,
        samples=lambda n: [
            Call(Data(n, 2, 7, 9), 2, (3, 4), Draws(n, 2, 2)),
            Call(Data(1, 1, 5, 7, 4), 2, (3, 3, 2), Draws(1, 1, 3)),
        ],
        dtypes=[torch.float64, torch.float32],
        errors=[Raises(RuntimeError, "fit", Call(Data(1, 1, 3, 3), 2, (3, 2), Draws(1, 1, 2)))],
    ),
    activation(
        "fake_quantize_per_tensor_affine", fake_quantize, 0.5, 2, -3, 6, skip=STRAIGHT_THROUGH
    ),
    Case(
        "fake_quantize_per_channel_affine",
        reference=lambda x, scale, zero, axis, *ends: fake_quantize(x, scale, zero, *ends),
        samples=lambda n: [
            Call(Data(n, 2), Values([0.5, 2], grad=False), Integers([1, 0]), 1, -2, 5)
        ],
        skip=STRAIGHT_THROUGH,
    ),
    Case(
        "conv_tbc",
        function=torch.conv_tbc,
        reference=conv_tbc,
        samples=lambda n: [Call(Data(5, n, 2), Data(3, 2, 4), Data(4))],
    ),
]
