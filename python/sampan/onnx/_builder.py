"""Building an ONNX graph from expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import sampan
from sampan import _C

BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)

_TYPES = {
    sampan.bool: BOOL,
    sampan.uint8: TensorProto.UINT8,
    sampan.int8: TensorProto.INT8,
    sampan.int16: TensorProto.INT16,
    sampan.int32: INT32,
    sampan.int64: INT64,
    sampan.float16: TensorProto.FLOAT16,
    sampan.bfloat16: TensorProto.BFLOAT16,
    sampan.float32: FLOAT,
    sampan.float64: DOUBLE,
}
_PREDICATES = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}

# From an operation's name to a function of a Step, its inputs and its attributes. It returns a Wire
# for each output, in any type, since the result is cast.
RULES: dict[str, Callable[..., Any]] = {}


class Inexpressible(Exception):
    """ONNX lacks what the message names."""


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def type_of(dtype: sampan.dtype) -> int:
    if dtype not in _TYPES:
        raise Inexpressible(f"the dtype {dtype}")
    return _TYPES[dtype]


def working_type(code: int) -> int:
    """The type that arithmetic runs in. Runtimes have few kernels for the narrow ones."""
    if code in HALVES:
        return FLOAT
    return code if code in (FLOAT, DOUBLE) else INT64


def same(a: Any, b: Any) -> bool:
    """Whether two sizes, or lists of them, are equal whatever the Dims are."""
    return str(a) == str(b)


def _binary(kind: str, reflected: bool = False) -> Callable[[Wire, Any], Wire]:
    def apply(self: Wire, other: Any) -> Wire:
        return self.like(other).op(kind, self) if reflected else self.op(kind, self.like(other))

    return apply


@dataclass(eq=False)
class Wire:
    """A value in the graph. Only those that stand for the program's values know their shape."""

    builder: Builder
    name: str
    type: int
    shape: tuple[Any, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_floating(self) -> bool:
        return self.type in (FLOAT, DOUBLE, *HALVES)

    def op(self, kind: str, *others: Wire | None, **attributes: Any) -> Wire:
        result = BOOL if kind in _PREDICATES else self.type
        return self.builder.node(kind, [self, *others], [result], **attributes)[0]

    def like(self, other: Any) -> Wire:
        """A number or a Wire, in this one's type."""
        return self.builder.operand(other, self.type)

    def cast(self, code: int) -> Wire:
        if code == self.type:
            return self
        (result,) = self.builder.node("Cast", [self], [code], to=code)
        result.shape = self.shape
        return result

    def widened(self) -> Wire:
        return self.cast(working_type(self.type))

    def reshape(self, shape: Iterable[Any]) -> Wire:
        sizes = tuple(shape)
        return self.op("Reshape", self.builder.sizes(sizes), allowzero=1).shaped(sizes)

    def expand(self, shape: Iterable[Any]) -> Wire:
        sizes = tuple(shape)
        return self.op("Expand", self.builder.sizes(sizes)).shaped(sizes)

    def shaped(self, shape: Iterable[Any]) -> Wire:
        return Wire(self.builder, self.name, self.type, tuple(shape))

    def permute(self, order: Sequence[int]) -> Wire:
        return self if list(order) == sorted(order) else self.op("Transpose", perm=list(order))

    def slice(self, axes: Any, starts: Any, ends: Any, steps: Any = None) -> Wire:
        sizes = self.builder.sizes
        return self.op("Slice", sizes(starts), sizes(ends), sizes(axes), steps and sizes(steps))

    def reduce(self, kind: str, axes: Sequence[int], keep: bool) -> Wire:
        if not axes:
            return self
        if kind == "ReduceSum" or self.builder.opset >= 18:
            return self.op(kind, self.builder.sizes(axes), keepdims=int(keep))
        return self.op(kind, axes=list(axes), keepdims=int(keep))

    def choose(self, chosen: Any, other: Any) -> Wire:
        """`chosen` where this is true. One of the two must be a Wire."""
        model = chosen if isinstance(chosen, Wire) else other
        inputs = [self, model.like(chosen), model.like(other)]
        return self.builder.node("Where", inputs, [model.type])[0]

    def __neg__(self) -> Wire:
        return self.op("Neg")

    def __invert__(self) -> Wire:
        return self.op("Not")

    equals, max, min = _binary("Equal"), _binary("Max"), _binary("Min")
    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__, __xor__ = _binary("And"), _binary("Or"), _binary("Xor")


@dataclass
class Step:
    """What a rule knows of its node: the type and shape of the first output that is used."""

    builder: Builder
    type: int
    shape: tuple[Any, ...]
    used: list[bool]

    def operand(self, value: Any) -> Wire:
        """In the type that the result is computed in."""
        return self.builder.operand(value, working_type(self.type))


class Builder:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.dims: dict[str, Wire] = {}
        self._known: dict[Any, Wire] = {}

    def node(
        self, kind: str, inputs: Sequence[Wire | None], types: Sequence[int], **attributes: Any
    ) -> list[Wire]:
        if not onnx.defs.has(kind, self.opset):
            raise Inexpressible(f"{kind} in opset {self.opset}")
        stem = f"/{kind}_{len(self.nodes)}"
        outputs = [Wire(self, f"{stem}.{i}", code) for i, code in enumerate(types)]
        names = [wire.name if wire else "" for wire in inputs]
        while names and not names[-1]:
            names.pop()
        results = [wire.name for wire in outputs]
        self.nodes.append(helper.make_node(kind, names, results, stem, **attributes))
        return outputs

    def constant(self, values: Any, code: int) -> Wire:
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(code))
        key = code, array.shape, array.tobytes()
        if key not in self._known:
            tensor = numpy_helper.from_array(array)
            self._known[key] = self.node("Constant", [], [code], value=tensor)[0]
        return self._known[key]

    def operand(self, value: Any, code: int) -> Wire:
        """A Wire, a number or a size, in the given type."""
        if isinstance(value, _C.SymInt):
            value = self._size(value)
        if isinstance(value, complex):
            raise Inexpressible("complex numbers")
        return value.cast(code) if isinstance(value, Wire) else self.constant(value, code)

    def _size(self, size: _C.SymInt) -> Wire:
        if str(size) not in self._known:
            terms = []
            for coefficient, factors in size._terms():
                wires = [self.dims[f] if isinstance(f, str) else self._floor(*f) for f in factors]
                if coefficient != 1 or not wires:
                    wires.append(self.constant(coefficient, INT64))
                terms.append(functools.reduce(operator.mul, wires))
            self._known[str(size)] = functools.reduce(operator.add, terms)
        return self._known[str(size)]

    def _floor(self, above: Any, below: Any) -> Wire:
        a, b = self.operand(above, INT64), self.operand(below, INT64)
        # Div truncates, but Mod takes the divisor's sign, which makes the division exact.
        return (a - a.op("Mod", b)) / b

    def sizes(self, sizes: Iterable[Any]) -> Wire:
        """A vector of integers and symbolic sizes."""
        sizes = list(sizes)
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes, INT64)
        if str(sizes) not in self._known:
            first, *rest = [
                self.sizes([size]) if isinstance(size, int) else self._size(size).reshape([1])
                for size in sizes
            ]
            self._known[str(sizes)] = first.op("Concat", *rest, axis=0) if rest else first
        return self._known[str(sizes)]

    def count(self, length: Any) -> Wire:
        """0, 1, ... length - 1."""
        return self.constant(0, INT64).op("Range", *(self.operand(n, INT64) for n in (length, 1)))

    def positions(self, shape: Sequence[Any], strides: Sequence[Any], offset: Any) -> Wire:
        """Where each element of a strided window lies."""
        total = self.operand(offset, INT64)
        for i, (size, stride) in enumerate(zip(shape, strides, strict=True)):
            total = total + (self.count(size) * stride).reshape([size, *[1] * (len(shape) - i - 1)])
        return total
