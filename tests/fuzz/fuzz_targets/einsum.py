"""An input is an equation, a zero, and bytes that vary the shapes. NumPy checks the result."""

import itertools
import math

import numpy as np

import sampan as torch
from fuzz_targets import refusals


def seeds():
    equations = ["ij,jk->ik", "ii", "bij, bjk -> bik", "...ij,...j", "a...a->...", "i,i,i->", ",Z"]
    return [equation.encode() + b"\0\1\2" for equation in equations]


def _shapes(equation, choices):
    """Shapes that fit the equation, but for the changes that `choices` makes."""
    choices = itertools.chain(choices, itertools.repeat(0))
    sizes = {letter: 2 + ord(letter) % 2 for letter in list(dict.fromkeys(equation))[:6]}
    for term in equation.partition("->")[0].split(","):
        before, dots, after = term.partition("...")
        letters = before + "." * (next(choices) % 3 if dots else 0) + after
        shape = [{7: 1, 8: 0, 9: 4}.get(next(choices), sizes.get(c, 1)) for c in letters[:64]]
        yield shape if math.prod(max(n, 1) for n in shape) < 1000 else [1] * len(shape)


def check(data, folder):
    text, _, choices = data.partition(b"\0")
    equation = text.decode(errors="replace")
    shapes = list(_shapes(equation.replace(" ", ""), choices[:8]))
    arrays = [(np.arange(math.prod(shape)) % 5 - 1).reshape(shape) for shape in shapes]
    result = None
    with refusals(RuntimeError):
        result = torch.einsum(equation, [torch.from_numpy(np.array(a)) for a in arrays])
    if result is None:
        return False
    if max(map(equation.count, equation), default=0) > 127:  # NumPy counts a letter in one byte
        return True
    try:
        expected = np.einsum(equation, *arrays)
    except ValueError:  # NumPy takes fewer operands, and does not sum over an ellipsis
        return True
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)
    return True
