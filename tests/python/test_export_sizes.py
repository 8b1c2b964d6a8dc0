"""Symbolic sizes, against brute force on Python's integers."""

import itertools
import operator
import random

import pytest

import sampan as torch
from sampan.export import Dim, export

SYMBOLS = {name: torch._C._symbol(name, 5) for name in "abc"}


def random_formula(pick, depth):
    if depth == 0 or pick.random() < 0.15:
        return pick.choice(["a", "b", "c", "a", str(pick.randint(-7, 9))])
    left, kind = random_formula(pick, depth - 1), pick.choice(["+", "-", "*", "//", "//", "%"])
    if kind in ("//", "%"):
        right = pick.choice(["2", "3", "4", "6", "-2", "-3", "(b + 1)", "(2*c + 1)", "(-1 - a)"])
    else:
        right = random_formula(pick, depth - 1)
    return f"({left} {kind} {right})"


def points(ranges):
    spans = [range(low, (low + 6 if high is None else high) + 1) for _, low, high in ranges]
    return [dict(zip("abc", values, strict=True)) for values in itertools.product(*spans)]


def test_simplifying_keeps_every_value():
    pick = random.Random(0)
    grid = points([("a", 0, 12), ("b", 0, 3), ("c", 0, 2)])
    for _ in range(400):
        formula = random_formula(pick, 4)
        size = eval(formula, dict(SYMBOLS))
        written, printed = compile(formula, "", "eval"), compile(str(size), "", "eval")
        for at in pick.sample(grid, 40):
            value = size if isinstance(size, int) else size._evaluate(at)
            assert value == eval(written, {}, at) == eval(printed, {}, at), (formula, size, at)


@pytest.mark.parametrize(
    ("formula", "simplest"),
    [
        ("(a*4 + b)//4 - b//4", "a"),
        ("a//2//3", "a//6"),
        ("(a//2 + 1)//2", "(a + 2)//4"),
        ("(a - 1)//2 + 1", "(a + 1)//2"),
        ("2*a//4", "a//2"),
        ("(a*b + b)//b", "a + 1"),
        ("(2*a + 1) % 2", "1"),
        ("a//2*2", "2*(a//2)"),
        ("(a + b)//2", "(b + a)//2"),
    ],
)
def test_simplifications(formula, simplest):
    assert str(eval(formula, dict(SYMBOLS))) == str(eval(simplest, dict(SYMBOLS)))
    assert ("//" in str(eval(formula, dict(SYMBOLS)))) == ("//" in simplest)


def test_no_false_guard_is_proved():
    pick = random.Random(1)
    proved = 0
    for _ in range(500):
        lows = [pick.randint(0, 3) for _ in "abc"]
        # An open range keeps the prover from trying every case.
        ranges = [
            (n, low, pick.choice([None, None, low + 3])) for n, low in zip("abc", lows, strict=True)
        ]
        formula = random_formula(pick, 3)
        code = compile(formula, "", "eval")
        values = [eval(code, {}, at) for at in points(ranges)]
        size = eval(formula, dict(SYMBOLS))
        for bound in {min(values), min(values) + 1, max(values), max(values) + 1, 1}:
            for (relation, test), outcome in itertools.product(
                [("<", operator.lt), ("=", operator.eq)], [False, True]
            ):
                if torch._C._follows_from(size, relation, bound, outcome, ranges):
                    proved += 1
                    assert all(test(v, bound) == outcome for v in values), (formula, bound, ranges)
    assert proved > 1000


@pytest.mark.parametrize(
    "formula",
    [
        "a*b - b",
        "128*a - a*b",
        "a - a//2 - 1",
        "a - 2*(a//2)",
        "1 - a % 2",
        "((a + 1)//2 + 1)//2 - 1",
        "a*c - (a//2)*c",
        "a//c",
    ],
)
def test_true_guards_are_proved(formula):
    ranges = [("a", 2, None), ("b", 0, 128), ("c", 1, None)]
    assert torch._C._follows_from(eval(formula, dict(SYMBOLS)), "<", 0, False, ranges)


def test_dims_take_integer_arithmetic_only():
    n = Dim("n", min=1, max=9)
    assert repr(n) == "Dim('n', min=1, max=9)"
    assert repr((2 * n + 1) // 4) == "n//2"
    assert n - n == 0
    for wrong in (lambda: n // 2.0, lambda: n / 2, lambda: n * 0.5):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(RuntimeError, match="divided by zero"):
        n // 0
    with pytest.raises(ValueError, match="two ranges"):
        n + Dim("n")
    for options in {"min": -1}, {"min": 3, "max": 3}, {"max": 0}:
        with pytest.raises(ValueError, match="min < max"):
            Dim("n", **options)
    with pytest.raises(ValueError, match="identifier"):
        Dim("batch size")


def test_floor_division_of_negative_differences_survives_a_file(tmp_path):
    def model(x, y):
        gap = x.shape[0] - y.shape[0]
        return gap // 3, gap % 3, gap // -2, x * (gap // 2)

    shapes = {0: Dim("a")}, {0: Dim("b")}
    torch.export.save(
        export(model, (torch.ones(9), torch.ones(2)), dynamic_shapes=shapes), tmp_path / "p"
    )
    loaded = torch.export.load(tmp_path / "p").module()
    for a, b in itertools.product([0, 1, 4, 11], repeat=2):
        *sizes, scaled = loaded(torch.ones(a), torch.ones(b))
        assert sizes == [(a - b) // 3, (a - b) % 3, (a - b) // -2]
        assert scaled.tolist() == [(a - b) // 2] * a


def test_hints_make_dynamic_what_the_model_allows():
    auto, dynamic = torch.export.Dim.AUTO, torch.export.Dim.DYNAMIC
    examples = torch.ones(4, 3), torch.ones(4, 3)

    def model(a, b):
        return (a + b) @ torch.ones(3, 2)

    program = torch.export.export(model, examples, dynamic_shapes=[(auto, auto)] * 2)
    assert program.module()(torch.ones(7, 3), torch.ones(7, 3)).tolist() == [[6, 6]] * 7
    with pytest.raises(RuntimeError, match="auto3"):
        torch.export.export(model, examples, dynamic_shapes=[(auto, dynamic)] * 2)
