"""Shapes, dtypes and errors. The distributions are in test_random.py."""

from functools import partial

import numpy as np

import sampan as torch
from harness import (
    ALL,
    DEVICE,
    DTYPE,
    EXACT,
    NUMBERS,
    UNSPECIFIED,
    Call,
    Data,
    OpCase,
    Raises,
    Values,
)

Case = partial(OpCase, tolerance=UNSPECIFIED)
Constant = partial(Data, grad=False)
Unit = partial(Constant, low=0, high=1)
NEW = {"dtype": DTYPE, "device": DEVICE}


def sized(*args):
    return np.zeros(args[-1])


def like(x, *args, **kwargs):
    return x


def like_case(name, *arguments, **options):
    return Case(
        name,
        reference=like,
        samples=lambda n: [Call(Constant(n, 3), *each) for each in arguments or [()]],
        **options,
    )


def multinomial(weights, count, replacement=False):
    if weights.shape[-1] == 0:
        raise ValueError
    return np.zeros((*weights.shape[:-1], count))


def dropout_case(name, channels):
    def reference(x, p=0.5, training=True):
        torch.manual_seed(0)
        kept = torch.rand(channels(x.shape)).numpy() >= np.float32(p)
        return x * kept / (1 - p or 1) if training else x

    return OpCase(
        name,
        function=getattr(torch.nn.functional, name),
        reference=reference,
        samples=lambda n: [
            Call(Data(n, 3, 2, 2)),
            Call(Data(2, n, 1, 3), 0.2),
            Call(Data(2, 2, n, 1), 0.0),
            Call(Data(2, 2, n, 1), 1.0),
            Call(Data(2, 2, n, 1), training=False),
        ],
        errors=[
            Raises(ValueError, f"{name}.*1.5", Call(Data(1, 1, 1, 1), 1.5)),
            Raises(RuntimeError, f"{name}.*int64", Call(Data(1, 1, 1, 1)), torch.int64),
        ],
    )


CASES = [
    *(
        Case(
            name,
            reference=sized,
            samples=lambda n: [Call((n, 3), **NEW), Call((), **NEW)],
            errors=[
                Raises(RuntimeError, f"{name}.*-1", Call((-1,))),
                Raises(NotImplementedError, f"{name}.*int64", Call((2,), dtype=torch.int64)),
            ],
        )
        for name in ("rand", "randn")
    ),
    Case(
        "randint",
        reference=sized,
        samples=lambda n: [Call(2, (n, 3), **NEW), Call(1, 2, (n,), **NEW)],
        dtypes=ALL,
        errors=[
            Raises(RuntimeError, "randint.*3.*3", Call(3, 3, (1,))),
            Raises(RuntimeError, "randint.*uint8.*256", Call(257, (1,), dtype=torch.uint8)),
        ],
    ),
    OpCase(
        "randperm",
        function=lambda n, **options: torch.randperm(n, **options).sort().values,
        reference=np.arange,
        samples=lambda n: [Call(n, **NEW)],
        dtypes=NUMBERS,
        tolerance=EXACT,
        errors=[
            Raises(RuntimeError, "randperm.*-1", Call(-1)),
            Raises(RuntimeError, "randperm.*float16", Call(3000, dtype=torch.float16)),
        ],
    ),
    like_case("rand_like"),
    like_case("randn_like"),
    like_case("randint_like", (2,), (0, 2), dtypes=ALL),
    like_case("uniform_", (), (-2, 3), errors=[Raises(RuntimeError, "3.*2", Call(Data(1), 3, 2))]),
    like_case(
        "normal_", (), (1, 2), errors=[Raises(RuntimeError, "std.*-1", Call(Data(1), 0, -1))]
    ),
    like_case("exponential_", (), (2,), errors=[Raises(RuntimeError, "lambd", Call(Data(1), 0))]),
    like_case("random_", (), (2,), (0, 2), (0, None), dtypes=ALL),
    like_case(
        "bernoulli_",
        (),
        (Unit(3, dtype=torch.float32),),
        dtypes=ALL,
        errors=[Raises(RuntimeError, "bernoulli_.*2", Call(Data(1), 2.0))],
    ),
    Case(
        "bernoulli",
        reference=like,
        samples=lambda n: [Call(Unit(n, 3)), Call(Constant(n), 0.5)],
        errors=[Raises(RuntimeError, "bernoulli.*nan", Call(Values([0.5, np.nan])))],
    ),
    Case(
        "normal",
        reference=lambda mean, std=1, size=None: mean + std if size is None else np.zeros(size),
        samples=lambda n: [
            Call(Constant(n, 3), Unit(n, 3)),
            Call(Constant(n, 3)),
            Call(1.0, Unit(n)),
            Call(Constant(n), 2.0),
            Call(0.0, 1.0, (n, 2), **NEW),
        ],
        errors=[Raises(RuntimeError, "normal.*std.*-2", Call(0.0, Values([1, -2])))],
    ),
    Case(
        "multinomial",
        reference=multinomial,
        samples=lambda n: [Call(Constant(n, 3, low=1), 2), Call(Constant(n, low=1), 30, True)],
        result=torch.int64,
        errors=[
            Raises(RuntimeError, "multinomial.*-1", Call(Values([2, -1]), 1)),
            Raises(RuntimeError, "multinomial.*nan", Call(Values([2, np.nan]), 1)),
            Raises(RuntimeError, "multinomial.*inf", Call(Values([2, np.inf]), 3, True)),
            Raises(RuntimeError, "multinomial.*positive", Call(Values([[1, 1], [0, 0]]), 1)),
            Raises(RuntimeError, "multinomial.*positive", Call(Values([1, 0, 0]), 2)),
            Raises(RuntimeError, "multinomial.*3.*2", Call(Unit(2), 3)),
            Raises(RuntimeError, "multinomial.*0", Call(Unit(2), 0)),
            Raises(RuntimeError, "multinomial.*shape", Call(Unit(2, 2, 2), 1)),
        ],
    ),
    dropout_case("dropout", lambda shape: shape),
    dropout_case("dropout2d", lambda shape: (*shape[:2], 1, 1)),
]
