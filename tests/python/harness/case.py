"""An entry of the operation table, and the descriptions of its arguments."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

import sampan as torch
from harness.dtypes import COMPLEX, FLOATS, rounded, same
from harness.tolerance import UNSPECIFIED, Scaled
from sampan import _twins

# Keyword arguments that become the dtype and the device under test. References do not get them.
DTYPE = object()
DEVICE = object()


class Data:
    """A tensor argument, uniform from low to high (for integers, both included).

    Both parts of a complex element lie in that range.
    dtype: a fixed one, or a function of the dtype under test, instead of that itself.
    make: `make(rng, shape)` gives the elements instead.
    then: `then(elements)` changes what was drawn, say into a positive definite matrix.
    nonzero: zeros become ones, as for a divisor.
    grad: False if the operation has no derivative for this argument.
    """

    def __init__(
        self, *shape, low=-4, high=4, dtype=None, make=None, then=None, nonzero=False, grad=True
    ):
        self.shape, self.low, self.high = shape, low, high
        self.dtype, self.make, self.nonzero, self.grad = dtype, make, nonzero, grad
        self.then = then

    def dtype_under(self, dtype):
        return self.dtype(dtype) if callable(self.dtype) else self.dtype or dtype

    def draw(self, rng, dtype):
        if 0 in self.shape:
            values = np.zeros(self.shape)
        elif self.make:
            values = self.make(rng, self.shape)
        elif dtype in FLOATS:
            values = rng.uniform(self.low, self.high, self.shape)
        elif dtype in COMPLEX:
            values = rng.uniform(self.low, self.high, (*self.shape, 2)) @ [1, 1j]
        elif dtype == torch.bool:
            values = rng.random(self.shape) < 0.5
        else:
            low = max(math.ceil(self.low), 0 if dtype == torch.uint8 else -math.inf)
            values = rng.integers(low, max(low, math.floor(self.high)), self.shape, endpoint=True)
        values = rounded(self.then(values) if self.then else values, dtype)
        return np.where(values == 0, np.ones_like(values), values) if self.nonzero else values

    def __repr__(self):
        return f"Data{self.shape}{f' {self.dtype}' if self.dtype else ''}"


class Index(Data):
    """int64 positions from 0 up to, but without, `below`."""

    def __init__(self, *shape, below):
        super().__init__(*shape, low=0, high=below - 1, dtype=torch.int64)


class Mask(Data):
    def __init__(self, *shape):
        super().__init__(*shape, dtype=torch.bool)


class Values(Data):
    """A tensor argument with the given elements."""

    def __init__(self, values, **options):
        super().__init__(*np.shape(values), make=lambda rng, shape: values, **options)


class Call:
    """Arguments for both the operation and its reference. Data may sit inside lists and tuples."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.dtypes = self.result = None

    def only(self, *dtypes):
        """Restricts this call to some of its case's dtypes."""
        self.dtypes = dtypes
        return self

    def gives(self, result):
        """Replaces its case's rule for the result's dtype."""
        self.result = result
        return self

    def __repr__(self):
        return f"Call{self.args}{self.kwargs or ''}"


@dataclass
class Raises:
    """A call that must fail, with a message in which the regular expression is found."""

    error: type
    message: str
    call: Call
    dtype: object = None  # the case's first, by default


@dataclass
class OpCase:
    """One operation. A name ending in an underscore overwrites and returns its first argument.

    name: as the schema spells it. A suffix after a dot tells several cases of one operation apart.
    reference: computes the result, or a tuple of them, from NumPy arrays. These are complex128,
        float64, int64 or bool; integers in the dtype under test are float64 whenever the first
        result is floating or complex. If it raises ValueError for empty arguments, the operation
        must refuse them too.
    samples: `samples(n)` is a list of Calls. n is each of `sizes`, and 0. In a call whose other
        arguments do not depend on n, the dimensions that do are also made symbolic.
    result: the result's dtype, or a function from the dtype under test to it, or a tuple of these.
    edges: Calls, or numbers. Numbers are tried in every combination as the tensors of the first
        sample, in each dtype that has such values.
    function: what to call. By default the name in sampan, else the method, else nn.functional's;
        and then the in-place and out= forms that the schema declares are checked too.
    covers: further names of the schema that `function` reaches.
    on_complex: the fields that differ in complex_twin(). `skip={"complex": why}` makes no twin.
    skip: from the name of a check (test_operations.py, without `test_`) to why it cannot apply.
    """

    name: str
    _: KW_ONLY
    reference: Callable
    samples: Callable[[int], Sequence[Call]]
    dtypes: Sequence = FLOATS
    result: object = same
    tolerance: object = field(default_factory=Scaled)
    sizes: Sequence[int] = (5, 19)
    edges: Sequence = ()
    errors: Sequence[Raises] = ()
    function: Callable | None = None
    covers: Sequence[str] = ()
    on_complex: Mapping[str, object] = field(default_factory=dict)
    skip: Mapping[str, str] = field(default_factory=dict)

    @property
    def operation(self):
        return self.name.split(".")[0]

    @property
    def mutates(self):
        return self.operation.endswith("_")

    def complex_twin(self):
        """The case on complex dtypes, with the float64 samples that fix no result's dtype."""

        def samples(n):
            return [
                Call(*call.args, **call.kwargs).gives(call.result)
                for call in self.samples(n)
                if torch.float64 in (call.dtypes or self.dtypes)
                and not isinstance(call.result, torch.dtype)
            ]

        fields = {"name": f"{self.name}.complex", "dtypes": COMPLEX, "samples": samples}
        fields |= {"sizes": self.sizes[:1], "edges": (), "errors": ()}
        if self.tolerance is not UNSPECIFIED and not isinstance(self.tolerance, Scaled):
            fields["tolerance"] = Scaled()
        return replace(self, **fields | self.on_complex)

    def callable(self):
        if self.function:
            return self.function
        prefix, _, rest = self.operation.partition("_")
        if inspect.ismodule(submodule := getattr(torch, prefix, None)) and hasattr(submodule, rest):
            return getattr(submodule, rest)
        spaces = (torch, torch.Tensor, torch.nn.functional)[bool(_twins.find(self.operation)) :]
        return next(getattr(s, self.operation) for s in spaces if hasattr(s, self.operation))
