from functools import partial

import numpy as np

import sampan as torch
from harness import (
    ALL,
    COMPLEX,
    EXACT,
    FLOATS,
    NUMBERS,
    WIDE_FLOATS,
    Call,
    Data,
    OpCase,
    Raises,
    Scaled,
    Ulps,
    Values,
    to_complex,
    to_float,
    to_real,
)
from table.arithmetic import pairs
from table.unary import samples
from table.view import view_case

PLAIN = {"lazy_views": "it shows the stored numbers, so it refuses the bits"}
ADJACENT = "the two parts must be adjacent in memory"
AXES = Call(Values([0, 1, 1j, -1, -1j, 2e38 + 2e38j, 1e-30 - 1e-30j])).only(*COMPLEX)
Case = partial(OpCase, samples=samples, dtypes=ALL + COMPLEX, tolerance=EXACT)
View = partial(view_case, samples=samples, dtypes=ALL + COMPLEX)


def conj(x):
    return x.conj() if np.iscomplexobj(x) else x


def sgn(x):
    return x / np.where(x == 0, 1, np.abs(x))


def only_complex(name):
    return [Raises(RuntimeError, f"{name}.*complex.*float32", Call(Data(2)), torch.float32)]


def from_parts(name, reference, tolerance):
    return OpCase(
        name,
        reference=reference,
        samples=pairs,
        dtypes=WIDE_FLOATS,
        result=to_complex,
        tolerance=tolerance,
        errors=[
            Raises(RuntimeError, f"{name}.*float16", Call(Data(2), Data(2)), torch.float16),
            Raises(
                RuntimeError, "float32 and float64", Call(Data(2), Data(2, dtype=torch.float64))
            ),
        ],
    )


CASES = [
    View("conj", reference=conj),
    Case("conj_physical", reference=conj),
    View("resolve_conj", reference=lambda x: x),
    View("resolve_neg", reference=lambda x: x),
    View("real", reference=np.real, result=to_real),
    View("imag", reference=np.imag, dtypes=COMPLEX, result=to_real, errors=only_complex("imag")),
    View(
        "adjoint",
        reference=lambda x: conj(x).swapaxes(-1, -2),
        samples=lambda n: [Call(Data(n, 3)), Call(Data(2, 3, n))],
        errors=[Raises(RuntimeError, r"adjoint.*\[3\]", Call(Data(3)))],
    ),
    View(
        "view_as_real",
        reference=lambda z: np.stack([z.real, z.imag], -1),
        dtypes=COMPLEX,
        result=to_real,
        errors=only_complex("view_as_real"),
        skip=PLAIN,
    ),
    View(
        "view_as_complex",
        reference=lambda x: x @ [1, 1j],
        samples=lambda n: [Call(Data(n, 2)), Call(Data(2)), Call(Data(3, n, 2))],
        dtypes=WIDE_FLOATS,
        result=to_complex,
        errors=[
            Raises(RuntimeError, r"view_as_complex.*\[2, 3\]", Call(Data(2, 3))),
            Raises(RuntimeError, "float16", Call(Data(2)), torch.float16),
        ],
        skip=PLAIN
        | {"layouts": ADJACENT, "gradients_agree": ADJACENT, "complex": "it takes parts"},
    ),
    OpCase(
        "vdot",
        reference=np.vdot,
        samples=lambda n: [Call(Data(n), Data(n))],
        dtypes=NUMBERS + COMPLEX,
        errors=[Raises(RuntimeError, "vdot.*3 and 1", Call(Data(3), Data(1)))],
    ),
    from_parts("complex", lambda real, imag: real + 1j * imag, EXACT),
    from_parts("polar", lambda size, angle: size * np.exp(1j * angle), Ulps(4)),
    Case(
        "angle",
        reference=np.angle,
        result=lambda dtype: to_real(to_float(dtype)),
        tolerance=Ulps(2),
        edges=[AXES, Call(Values([-1, 0, 1, np.nan])).only(*FLOATS)],
    ),
    Case("sgn", reference=sgn, dtypes=NUMBERS + COMPLEX, tolerance=Scaled(2), edges=[AXES]),
]
