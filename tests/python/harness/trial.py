"""One call of one case, with its dtype, layout and elements chosen."""

import contextlib
import warnings

import numpy as np

import sampan as torch
from harness import target
from harness.case import DEVICE, DTYPE, Data
from harness.dtypes import INEXACT, to_numpy
from harness.layouts import LAZY, VIEWS, memory, place, representable
from harness.tolerance import assert_close


def substitute(value, replace):
    """value with replace() applied to everything inside its lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: substitute(item, replace) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(substitute(item, replace) for item in value)
    return replace(value)


def data_of(call):
    found = []
    substitute((call.args, call.kwargs), lambda v: isinstance(v, Data) and found.append(v))
    return found


def fill(call, items, dtype=None, device=None):
    """The call's args and kwargs, with items in place of its Data."""
    items = iter(items)

    def replace(value):
        if isinstance(value, Data):
            return next(items)
        return dtype if value is DTYPE else device if value is DEVICE else value

    return substitute((call.args, call.kwargs), replace)


def as_list(result):
    return list(result) if isinstance(result, tuple | list) else [result]


class Trial:
    def __init__(self, case, call, dtype, layout="contiguous"):
        self.case, self.call, self.dtype, self.layout = case, call, dtype, layout
        self.data = data_of(call)
        self.dtypes = [data.dtype_under(dtype) for data in self.data]
        self.layouts = [self._layout_of(i) for i in range(len(self.data))]
        rng = np.random.default_rng(0)
        self.arrays = [
            representable(data.draw(rng, own), where)
            for data, own, where in zip(self.data, self.dtypes, self.layouts, strict=True)
        ]

    def _layout_of(self, i):
        if self.layout == "mixed_bits":
            return ("contiguous", *LAZY)[i % 4]
        layout = VIEWS[(2 * i + 3) % len(VIEWS)] if self.layout == "mixed" else self.layout
        # Nothing may be written to an expanded tensor, and repeats can make an index invalid.
        fixed = self.data[i].dtype not in (None, torch.bool) or (i == 0 and self.case.mutates)
        return "strided" if layout == "expanded" and fixed else layout

    @contextlib.contextmanager
    def described(self):
        """Adds to any failure which trial it was."""
        try:
            yield self
        except BaseException as error:
            error.add_note(f"in {self.case.name}: {self.call}, {self.dtype}, {self.layout}")
            raise

    def placed(self, device=None):
        return [place(*a, device) for a in zip(self.arrays, self.dtypes, self.layouts, strict=True)]

    def tensors(self, device=None):
        return [tensor for tensor, _ in self.placed(device)]

    def run(self, tensors, function=None, device=None, **extra):
        """The results, as a list. Random operations draw the same numbers every time."""
        args, kwargs = fill(self.call, tensors, self.dtype, device or target.device)
        torch.manual_seed(0)
        results = as_list((function or self.case.callable())(*args, **kwargs, **extra))
        target.wait()
        return [r if isinstance(r, torch.Tensor) else torch.tensor(r) for r in results]

    def result_dtype(self, i):
        rule = self.call.result or self.case.result
        rule = rule[i] if isinstance(rule, tuple) else rule
        return rule(self.dtype) if callable(rule) else rule

    def expected(self):
        widen = self.result_dtype(0) in INEXACT and self.dtype not in INEXACT
        arrays = [
            array.astype(float) if widen and data.dtype is None else array.copy()
            for array, data in zip(self.arrays, self.data, strict=True)
        ]
        args, kwargs = fill(self.call, arrays, DTYPE, DEVICE)
        kwargs = {k: v for k, v in kwargs.items() if v is not DTYPE and v is not DEVICE}
        with warnings.catch_warnings(action="ignore"):
            return [np.asarray(r) for r in as_list(self.case.reference(*args, **kwargs))]

    def check(self, results, expected, each=False):
        assert len(results) == len(expected), f"{len(results)} results, not {len(expected)}"
        for i, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            assert result.dtype == self.result_dtype(i), f"result {i} is {result.dtype}"
            assert_close(to_numpy(result), wanted, result.dtype, self.case.tolerance, each)

    def verify(self, function=None, mutates=False, each=False):
        """Checks the results, and that no memory changes but the elements of a target."""
        placed = self.placed()
        results = self.run([tensor for tensor, _ in placed], function)
        self.check(results, self.expected(), each)
        arrays = list(self.arrays)
        if mutates or self.case.mutates:
            assert results[0] is placed[0][0], "the target is not what was returned"
            arrays[0] = to_numpy(results[0])
        for i, (_, storage) in enumerate(placed):
            wanted = memory(arrays[i], self.dtypes[i], self.layouts[i])
            assert np.array_equal(to_numpy(storage), wanted, equal_nan=True), f"tensor {i} changed"


def trials(case, sizes=None, dtypes=None, layouts=("contiguous",), calls=None):
    """Every combination of sample, dtype and layout. The size is the case's first by default."""
    if calls is None:
        calls = [call for n in sizes or case.sizes[:1] for call in case.samples(n)]
    for call in calls:
        own = [d for d in case.dtypes if call.dtypes is None or d in call.dtypes]
        own = [d for d in own if target.dtypes is None or d in target.dtypes]
        for dtype in own if dtypes is None else [d for d in own if d in dtypes]:
            yield from (Trial(case, call, dtype, layout) for layout in layouts)
