from functools import partial

import numpy as np

import sampan as torch
from harness import EXACT, FLOATS, NUMBERS, Call, Data, OpCase, Raises, Values
from harness.windows import adaptive_windows, maxima, means, sliding_windows

SIZES = {1: (9,), 2: (5, 6), 3: (3, 4, 4)}
NINE = Values(np.arange(1, 10).reshape(1, 3, 3))
SPECIAL = [[1, np.nan, 2, 2], [3, 0, 2, 1], [-np.inf, -np.inf, 0, np.inf], [-np.inf, -np.inf, 1, 2]]


def max_pool(axes, x, *args, **kwargs):
    return maxima(x, sliding_windows(x.shape[-axes:], *args, **kwargs))


def adaptive_max_pool(axes, x, output_size):
    return maxima(x, adaptive_windows(x.shape[-axes:], output_size))


def avg_pool(axes, x, kernel, stride=None, padding=0, ceil_mode=False, **divisor):
    windows = sliding_windows(x.shape[-axes:], kernel, stride, padding, 1, ceil_mode)
    return means(x, windows, **divisor)


def adaptive_avg_pool(axes, x, output_size):
    return means(x, adaptive_windows(x.shape[-axes:], output_size))


def max_samples(axes, n):
    size = SIZES[axes]
    return [
        Call(Data(n, 1, *size), 2),
        Call(Data(2, *size[:-1], n + 2), 3, 2, 1, ceil_mode=True),
        Call(Data(2, 3, *size), 2, (1, 2, 1)[:axes], 1, 2),
    ]


def avg_samples(axes, n):
    size = SIZES[axes]
    calls = [
        Call(Data(n, 1, *size), 2),
        Call(Data(2, *size[:-1], n + 2), 3, 2, 1, True),
        Call(Data(2, 3, *size), (3, 2, 3)[:axes], 2, 1, True, count_include_pad=False),
    ]
    return calls + [Call(Data(1, *size), 2, 3, divisor_override=-5)] * (axes > 1)


def adaptive_samples(axes, n):
    size = SIZES[axes]
    return [
        Call(Data(n, 1, *size), (4, 7, 2)[:axes]),
        Call(Data(2, *size[:-1], n + 1), 1),
        Call(Data(2, 3, *size), 2),
    ]


def sliding_errors(name, axes):
    x = Data(1, *SIZES[axes])
    return [
        Raises(RuntimeError, f"{name}.*kernel_size", Call(x, 0)),
        Raises(RuntimeError, f"{name}.*stride", Call(x, 2, 0)),
        Raises(RuntimeError, f"{name}.*half", Call(x, 3, 1, 2)),
        Raises(RuntimeError, f"{name}.*10", Call(x, 10)),
        Raises(RuntimeError, f"{name}.*dimensions", Call(Data(4), 2)),
        Raises(RuntimeError, f"{name}.*empty", Call(Data(1, *[0] * axes), 2, 1, 1)),
    ]


def max_cases(name, reference, **options):
    shared = {"dtypes": NUMBERS, "tolerance": EXACT, **options}
    return [
        OpCase(name, reference=lambda *args, **kwargs: reference(*args, **kwargs)[0], **shared),
        OpCase(
            f"{name}_with_indices",
            reference=reference,
            result=(lambda dtype: dtype, torch.int64),
            **shared,
        ),
    ]


def cases(axes):
    special = [Call(Values([SPECIAL] * planes), 2).only(*FLOATS) for planes in (1, 5)]
    zero_divisor = Raises(RuntimeError, "divisor", Call(NINE, 2, divisor_override=0))
    return [
        *max_cases(
            f"max_pool{axes}d",
            partial(max_pool, axes),
            samples=partial(max_samples, axes),
            edges=[*special, Call(NINE, 2, 2, 1, ceil_mode=True)] if axes == 2 else (),
            errors=sliding_errors(f"max_pool{axes}d", axes),
        ),
        *max_cases(
            f"adaptive_max_pool{axes}d",
            partial(adaptive_max_pool, axes),
            samples=partial(adaptive_samples, axes),
        ),
        OpCase(
            f"avg_pool{axes}d",
            reference=partial(avg_pool, axes),
            samples=partial(avg_samples, axes),
            errors=sliding_errors(f"avg_pool{axes}d", axes) + [zero_divisor] * (axes == 2),
        ),
        OpCase(
            f"adaptive_avg_pool{axes}d",
            reference=partial(adaptive_avg_pool, axes),
            samples=partial(adaptive_samples, axes),
            errors=[Raises(RuntimeError, "output_size.*-1", Call(Data(1, *SIZES[axes]), -1))],
        ),
    ]


CASES = [case for axes in SIZES for case in cases(axes)]
