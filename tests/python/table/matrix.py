from functools import partial

import numpy as np

import sampan as torch
from harness import FLOATS, NUMBERS, WIDE_FLOATS, Call, Data, OpCase, Raises, Values

Case = partial(OpCase, dtypes=NUMBERS)


def scaled_sum(term, left, right, beta=1, alpha=1):
    return alpha * (left @ right) + (beta * term if beta else 0)


def linear(x, weight, bias=None):
    return x @ weight.T + (0 if bias is None else bias)


def einsum(equation, *shapes):
    return Call(equation, *(Data(*shape, low=-2, high=2) for shape in shapes))


def refused(message, *shapes):
    return Raises(RuntimeError, message, Call(*(Data(*shape) for shape in shapes)))


CASES = [
    Case(
        "matmul",
        reference=np.matmul,
        samples=lambda n: [
            Call(Data(n, 3), Data(3, 4)),
            Call(Data(n), Data(n)),
            Call(Data(n), Data(n, 4)),
            Call(Data(3, n), Data(n)),
            Call(Data(n), Data(2, n, 4)),
            Call(Data(2, 3, n), Data(n)),
            Call(Data(2, n, 3), Data(3, 4)),
            Call(Data(n, 1, 3), Data(3, 4)),
            Call(Data(4, n), Data(2, 3, n, 2)),
            Call(Data(2, 1, 3, n), Data(3, n, 4)),
            Call(Data(n, 2, 3), Data(1, 3, 4)),
        ],
        edges=[Call(Values([[0.0, 1.0]]), Values([[np.inf, 1.0], [2.0, -np.inf]])).only(*FLOATS)],
        errors=[
            refused(r"matmul.*\[2, 3\].*\[4, 5\]", (2, 3), (4, 5)),
            refused("at least one dimension", (), (3,)),
            refused("matmul", (2, 3, 4), (3, 4, 5)),
            Raises(RuntimeError, "float64", Call(Data(2), Data(2, dtype=torch.float64))),
            Raises(NotImplementedError, "bool", Call(Data(2), Data(2)), torch.bool),
        ],
    ),
    Case(
        "mm",
        reference=np.matmul,
        samples=lambda n: [Call(Data(n, 3), Data(3, n)), Call(Data(6, n), Data(n, 17))],
        errors=[refused("mm: mat2 must be 2-dimensional", (2, 3), (3,))],
    ),
    Case(
        "bmm",
        reference=np.matmul,
        samples=lambda n: [Call(Data(n, 2, 3), Data(n, 3, 4)), Call(Data(2, 3, n), Data(2, n, 1))],
        errors=[refused("same number of matrices", (1, 2, 3), (2, 3, 4))],
    ),
    Case(
        "mv",
        reference=np.matmul,
        samples=lambda n: [Call(Data(n, 3), Data(3)), Call(Data(11, n), Data(n))],
        errors=[refused("mv: vec", (2, 3), (3, 1))],
    ),
    Case(
        "dot",
        reference=np.dot,
        samples=lambda n: [Call(Data(n), Data(n))],
        errors=[refused("dot.*3 and 1", (3,), (1,))],
    ),
    Case(
        "outer",
        reference=np.outer,
        samples=lambda n: [Call(Data(n), Data(3))],
        errors=[refused("outer: input", (2, 2), (3,))],
    ),
    Case(
        "addmm",
        reference=scaled_sum,
        samples=lambda n: [
            Call(Data(n, 4), Data(n, 3), Data(3, 4)),
            Call(Data(4), Data(3, n), Data(n, 4)),
            Call(Data(n, 1), Data(n, 3), Data(3, 4)),
            Call(Data(), Data(n, 3), Data(3, 4), beta=2, alpha=3),
            Call(Data(n, 4), Data(n, 3), Data(3, 4), beta=0, alpha=-0.5).only(*FLOATS),
        ],
        edges=[Call(Values([np.nan, np.inf]), Data(3, 4), Data(4, 2), beta=0).only(*FLOATS)],
        errors=[
            refused(r"addmm.*\[2, 2, 4\]", (2, 2, 4), (2, 3), (3, 4)),
            Raises(RuntimeError, "shape", Call(Data(2, 2, 4), Data(2, 3), Data(3, 4), beta=2)),
            Raises(
                RuntimeError, "alpha", Call(Data(), Data(1, 1), Data(1, 1), alpha=0.5), torch.int64
            ),
        ],
    ),
    Case(
        "baddbmm",
        reference=scaled_sum,
        samples=lambda n: [
            Call(Data(2, n, 4), Data(2, n, 3), Data(2, 3, 4)),
            Call(Data(n, 1, 4), Data(n, 2, 3), Data(n, 3, 4), beta=3, alpha=2),
        ],
        errors=[refused("baddbmm: batch1", (4,), (2, 3), (2, 3, 4))],
    ),
    Case(
        "linear",
        reference=linear,
        samples=lambda n: [
            Call(Data(n, 3), Data(4, 3), Data(4)),
            Call(Data(2, 3, n), Data(7, n)),
            Call(Data(2, n, 3), Data(4, 3), Data(n, 4)),
            Call(Data(3), Data(n, 3), Data(n)),
            Call(Data(n, 3), Data(3), Data()),
        ],
        errors=[
            refused("linear.*3 features.*expects 4", (2, 3), (3, 4)),
            refused(r"linear.*\[5\]", (2, 3), (4, 3), (5,)),
        ],
    ),
    Case(
        "einsum",
        reference=np.einsum,
        function=lambda *args: torch.einsum(*args),
        dtypes=(*WIDE_FLOATS, torch.int64),
        samples=lambda n: [
            einsum("ij,jk->ik", (n, 3), (3, 4)),
            einsum("bhqd, bhkd -> bhqk", (2, 2, n, 3), (2, 2, 4, 3)),
            einsum("ba,aC", (n, 3), (3, 2)),
            einsum("ii", (n, n)),
            einsum("iji,j->i", (n, 3, n), (3,)),
            einsum("iii->i", (n, n, n)),
            einsum("...ij,...j", (2, 1, n, 3), (4, 3)),
            einsum("i...->...", (n, 2, 3)),
            einsum("i,j->ji", (n,), (3,)),
            einsum("ij,ij->i", (n, 1), (1, 3)),
            einsum("ab,bcd,ce->ea", (n, 2), (2, 3, 2), (3, 4)),
            einsum(",i->", (), (n,)),
        ],
        errors=[
            Raises(RuntimeError, "2 operands, but 1", einsum("i,i", (2,))),
            Raises(RuntimeError, "letters", einsum("i1", (2, 2))),
            Raises(RuntimeError, "letters", einsum("...i...", (2, 2))),
            Raises(RuntimeError, "do not fit", einsum("i", (2, 2))),
            Raises(RuntimeError, "'j', but no operand", einsum("i->j", (2,))),
            Raises(RuntimeError, "more than once", einsum("i->ii", (2,))),
            Raises(RuntimeError, "2 and 3", einsum("ii", (2, 3))),
            Raises(RuntimeError, "'i' has the sizes 2 and 3", einsum("i,i", (2,), (3,))),
        ],
    ),
]
