"""Shapes, dtypes and errors. The distributions are in test_distributions.py."""

from functools import partial

import sampan as torch
from harness import Call, Data, Raises, Values
from table.random import Case, like

Rate = partial(Data, low=0, high=40, grad=False)
NEGATIVE = Values([-1.0])

CASES = [
    Case(
        "standard_gamma",
        function=torch._C._private.standard_gamma,
        reference=like,
        samples=lambda n: [Call(Rate(n, 3))],
        errors=[Raises(RuntimeError, "shapes", Call(NEGATIVE))],
    ),
    Case(
        "poisson",
        reference=like,
        samples=lambda n: [Call(Rate(n, 3))],
        errors=[Raises(RuntimeError, "rates", Call(NEGATIVE))],
    ),
    Case(
        "binomial",
        reference=like,
        samples=lambda n: [Call(Rate(n, 3), Rate(3, high=1))],
        errors=[Raises(RuntimeError, "prob", Call(Rate(1), NEGATIVE))],
    ),
]
