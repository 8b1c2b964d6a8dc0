"""Rules for the operations that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from onnx import TensorProto, helper

from sampan.onnx._builder import (
    BOOL,
    DOUBLE,
    FLOAT,
    HALVES,
    INT64,
    Inexpressible,
    Step,
    Wire,
    rule,
    working_type,
)


def pointwise(name: str, function: Callable[..., Wire]) -> None:
    """Registers a function of the operands, which it gets in the result's working type."""
    rule(name)(lambda step, *inputs, **options: function(*map(step.operand, inputs), **options))


def _direct(kind: str) -> Callable[..., Wire]:
    return lambda x, *others: x.op(kind, *others)


def _rounding(function: Callable[[Wire], Wire]) -> Callable[[Wire], Wire]:
    return lambda x: function(x) if x.is_floating else x


def _scaled(x: Wire, alpha: Any) -> Wire:
    return x if isinstance(alpha, int | float) and alpha == 1 else x * alpha


def _trunc(x: Wire) -> Wire:
    return (x < 0).choose(x.op("Ceil"), x.op("Floor"))


def _gelu(x: Wire, approximate: str) -> Wire:
    if approximate == "tanh":
        return x * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).op("Tanh") + 1) * 0.5
    return x * ((x / math.sqrt(2)).op("Erf") + 1) * 0.5


def log1p(x: Wire) -> Wire:
    # Dividing by what was really added makes up for the rounding of 1 + x.
    u = x + 1
    return u.equals(1).choose(x, u.op("Log") * (x > 1).choose(1, x / (u - 1)))


def _expm1(x: Wire) -> Wire:
    # The same for the rounding of exp(x).
    u = x.op("Exp")
    return u.equals(1).choose(x, (u - 1) * (x.op("Abs") > 1).choose(1, x / u.op("Log")))


def _is_signed(x: Wire) -> Wire:
    return (x < 0) | (x.op("Reciprocal") < 0)


def _atan2(y: Wire, x: Wire) -> Wire:
    angle = y.equals(0).choose(0, y / x).op("Atan").op("Abs")
    angle = _is_signed(x).choose(-angle + math.pi, angle)
    return _is_signed(y).choose(-angle, angle)


def _hypot(a: Wire, b: Wire) -> Wire:
    larger, smaller = a.op("Abs").max(b.op("Abs")), a.op("Abs").min(b.op("Abs"))
    ratio = smaller.equals(larger).choose(1, smaller / larger)
    return larger * (ratio * ratio + 1).op("Sqrt")


def softplus(x: Wire) -> Wire:
    return x.max(0) + log1p((-x.op("Abs")).op("Exp"))


def _hardsigmoid(x: Wire) -> Wire:
    return (x + 3).max(0).min(6) / 6


def _trunc_divide(a: Wire, b: Wire) -> Wire:
    if a.is_floating:
        return _trunc(a / b)
    # The lowest integer divided by -1 would trap.
    flips = b.equals(-1)
    return flips.choose(-a, a / flips.choose(1, b))


def _fmod(a: Wire, b: Wire) -> Wire:
    return a.op("Mod", b, fmod=1) if a.is_floating else a - _trunc_divide(a, b) * b


def _rounded_up(rest: Wire, b: Wire) -> Wire:
    """Where the truncated quotient that leaves `rest` is above the floor."""
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Wire, b: Wire) -> Wire:
    rest = _fmod(a, b)
    return _rounded_up(rest, b).choose(rest + b, rest)


def _floor_divide(a: Wire, b: Wire) -> Wire:
    rest = _fmod(a, b)
    if not a.is_floating:
        return _trunc_divide(a, b) - _rounded_up(rest, b)
    return b.equals(0).choose(a / b, ((a - rest) / b).op("Round") - _rounded_up(rest, b))


for _name, _kind in {
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "mul": "Mul",
    "true_divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "neg": "Neg",
    "_negated": "Neg",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "reciprocal": "Reciprocal",
    "sin": "Sin",
    "cos": "Cos",
    "erf": "Erf",
    "tan": "Tan",
    "asin": "Asin",
    "acos": "Acos",
    "atan": "Atan",
    "sinh": "Sinh",
    "cosh": "Cosh",
    "asinh": "Asinh",
    "acosh": "Acosh",
    "atanh": "Atanh",
}.items():
    pointwise(_name, _direct(_kind))

pointwise("add", lambda a, b, alpha: a + _scaled(b, alpha))
pointwise("sub", lambda a, b, alpha: a - _scaled(b, alpha))
pointwise("floor_divide", _floor_divide)
pointwise("_trunc_divide", _trunc_divide)
pointwise("remainder", _remainder)
pointwise("fmod", _fmod)
pointwise("_clamp", lambda x, low, high: x.max(low).min(high))
pointwise("floor", _rounding(_direct("Floor")))
pointwise("ceil", _rounding(_direct("Ceil")))
pointwise("round", _rounding(_direct("Round")))
pointwise("trunc", _rounding(_trunc))
pointwise("sign", lambda x: x.like(x > 0) - (x < 0))
pointwise("expm1", _expm1)
pointwise("log1p", log1p)
pointwise("exp2", lambda x: (x * math.log(2)).op("Exp"))
pointwise("log2", lambda x: x.op("Log") / math.log(2))
pointwise("log10", lambda x: x.op("Log") / math.log(10))
pointwise("atan2", _atan2)
pointwise("hypot", _hypot)
pointwise("copysign", lambda x, side: _is_signed(side).choose(-x.op("Abs"), x.op("Abs")))
pointwise("rsqrt", lambda x: x.op("Sqrt").op("Reciprocal"))
pointwise("erfc", lambda x: 1 - x.op("Erf"))
pointwise("relu", lambda x: x.op("Relu") if x.is_floating else x.max(0))
pointwise("silu", lambda x: x * x.op("Sigmoid"))
pointwise("gelu", _gelu)
pointwise("leaky_relu", lambda x, negative_slope: (x > 0).choose(x, x * negative_slope))
pointwise("elu", lambda x, alpha: (x > 0).choose(x, _expm1(x) * alpha))
pointwise("hardtanh", lambda x, min_val, max_val: x.max(min_val).min(max_val))
pointwise("hardsigmoid", _hardsigmoid)
pointwise("hardswish", lambda x: x.max(-3) * _hardsigmoid(x))
pointwise(
    "softplus",
    lambda x, beta, threshold: (x * beta > threshold).choose(x, softplus(x * beta) / beta),
)
pointwise("_mask_outside", lambda x, at, low, high: ((at <= low) | (at >= high)).choose(0, x))


@rule("_pow")
def _pow(step: Step, base: Any, exponent: Any) -> Wire:
    x, n = step.operand(base), step.operand(exponent)
    if x.is_floating:
        return x.op("Pow", n)
    # Runtimes raise integers to a power as floats, which loses digits.
    bits = 63
    if isinstance(exponent, int):
        bits = exponent.bit_length()
    elif isinstance(exponent, Wire):
        bits = min(bits, 8 * helper.tensor_dtype_to_np_dtype(exponent.type).itemsize)
    result, square, rest = x * 0 + n * 0 + 1, x, n.op("Abs")
    for _ in range(bits):
        result = rest.op("Mod", rest.like(2)).equals(1).choose(result * square, result)
        square, rest = square * square, rest / 2
    return ((n < 0) & ~x.op("Abs").equals(1)).choose(0, result)


@rule("where")
def _where(step: Step, condition: Wire, chosen: Any, other: Any) -> Wire:
    return condition.choose(step.operand(chosen), step.operand(other))


def _comparison(name: str, compare: Callable[[Wire, Wire], Wire]) -> None:
    @rule(name)
    def translate(step: Step, *operands: Any) -> Wire:
        # A tensor with dimensions counts for more than one without, and that than a number.
        floats = [
            (x.rank > 0, x.type == DOUBLE, x.type == FLOAT, x.type)
            for x in operands
            if isinstance(x, Wire) and x.is_floating
        ]
        common: int = DOUBLE if any(isinstance(x, float) for x in operands) else INT64
        if floats:
            tied = {entry[3] for entry in floats if entry[:3] == max(floats)[:3]}
            common = FLOAT if tied == set(HALVES) else max(floats)[3]
        a, b = (step.builder.operand(x, common).cast(working_type(common)) for x in operands)
        return compare(a, b)


_comparison("eq", Wire.equals)
_comparison("ne", lambda a, b: ~a.equals(b))
_comparison("lt", lambda a, b: a < b)
_comparison("le", lambda a, b: a <= b)


def _bitwise(kind: str) -> None:
    @rule(f"bitwise_{kind.lower()}")
    def translate(step: Step, *operands: Any) -> Wire:
        code = BOOL if step.type == BOOL else INT64
        first, *rest = (step.builder.operand(x, code) for x in operands)
        return first.op(kind if code == BOOL else f"Bitwise{kind}", *rest)


for _kind in "Not", "And", "Or", "Xor":
    _bitwise(_kind)


def _shifted(x: Wire, count: Wire, direction: str) -> Wire:
    """BitShift takes only unsigned integers. A count outside their width gives 0."""
    unsigned = x.cast(TensorProto.UINT64)
    moved = unsigned.op("BitShift", unsigned.like(count.max(0).min(63)), direction=direction)
    return ((count < 0) | (count > 63)).choose(0, moved.cast(INT64))


def _shift_right(x: Wire, count: Wire) -> Wire:
    negative = x < 0
    moved = _shifted(negative.choose(-1 - x, x), count, "RIGHT")
    return negative.choose(-1 - moved, moved)


pointwise("bitwise_left_shift", lambda x, count: _shifted(x, count, "LEFT"))
pointwise("bitwise_right_shift", _shift_right)


@rule("_log_loss")
def _log_loss(step: Step, x: Wire, positive: Wire, negative: Wire, logits: bool) -> Wire:
    if logits:
        return positive * softplus(-x) + negative * softplus(x)
    return -(positive * x.op("Log").max(-100) + negative * log1p(-x).max(-100))


@rule("_random_key")
def _random_key(step: Step, **_: Any) -> Wire:
    """The runtime has its own generator, so nothing reads this."""
    return step.builder.constant([0, 0], INT64)


def _random(step: Step, kind: str, code: int) -> Wire:
    return step.builder.constant(0, code).expand(step.shape).op(kind)


rule("_uniform")(lambda step, key, **_: _random(step, "RandomUniformLike", step.type))
rule("_gaussian")(lambda step, key, **_: _random(step, "RandomNormalLike", step.type))


@rule("_integers")
def _integers(step: Step, key: Wire, size: Any, first: int, last: int) -> Wire:
    if last - first >= 2**32:
        raise Inexpressible("random integers from a range of more than 32 bits")
    scaled = _random(step, "RandomUniformLike", DOUBLE) * (last - first + 1)
    return (scaled.cast(INT64) + first).min(last)
