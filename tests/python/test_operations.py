"""The checks that every entry of the operation table goes through."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest

import sampan as torch
from harness import (
    COMPLEX,
    INEXACT,
    UNSPECIFIED,
    WIDE_FLOATS,
    Call,
    Scaled,
    Values,
    derivatives,
    target,
    transforms,
)
from harness.dtypes import DOUBLES, rounded, to_numpy, widest
from harness.layouts import LAZY, VIEWS, memory, place
from harness.programs import deferring_everything
from harness.tolerance import assert_close
from harness.trial import Trial, as_list, data_of, fill, substitute, trials
from opgen.python import takes_out
from opgen.schema import read_family
from table import all_cases

SCHEMA = [op for path in Path(__file__).parents[2].glob("ops/*.yaml") for op in read_family(path)]
PUBLIC = {op.name for op in SCHEMA if op.python and not op.is_private}
IN_PLACE = {op.name for op in SCHEMA if op.inplace}
OUT = {op.name for op in SCHEMA if any(takes_out(space, op) for space in op.python)}
TAKES_COMPLEX = {op.name for op in SCHEMA if op.complex in ("explicit", "holomorphic")}
LAYOUTS = (*VIEWS, "mixed")
GRADIENT_TOLERANCE = Scaled(256, half=16)


def is_real_case(case):
    return torch.float64 in case.dtypes and not set(COMPLEX) & set(case.dtypes)


def takes_complex(case):
    return case.operation in TAKES_COMPLEX or case.operation not in PUBLIC


WRITTEN = all_cases()
CASES = WRITTEN + [
    case.complex_twin()
    for case in WRITTEN
    if is_real_case(case) and takes_complex(case) and "complex" not in case.skip
]


def check(applies=lambda case: True):
    """Runs a test for each case that it applies to."""

    def decorate(test):
        name = test.__name__.removeprefix("test_")
        cases = [case for case in CASES if name not in case.skip and applies(case)]
        return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)(test)

    return decorate


def has_tensors(case):
    return any(data_of(call) for call in case.samples(case.sizes[0]))


def has_derivatives(case):
    return has_tensors(case) and set(DOUBLES) & set(case.dtypes)


def differentiable_trials(case, **options):
    return (t for t in trials(case, **options) if derivatives.differentiable(t))


def test_every_operation_has_a_case():
    reached = {name for case in CASES for name in (case.operation, *case.covers)}
    assert sorted(PUBLIC - reached) == []


def test_the_table_is_well_formed():
    names = [case.name for case in CASES]
    assert [name for name in names if names.count(name) > 1] == []
    for case in CASES:
        for name, reason in case.skip.items():
            assert f"test_{name}" in globals(), f"{case.name} skips the unknown check {name!r}"
            assert reason, f"{case.name} skips {name} without a reason"


@check()
def test_values(case):
    for trial in trials(case, sizes=case.sizes):
        with trial.described():
            trial.verify()


@check(has_tensors)
def test_layouts(case):
    for trial in trials(case, dtypes=(*case.dtypes[:2], *case.dtypes[3::5]), layouts=LAYOUTS):
        with trial.described():
            trial.verify()


@check(has_tensors)
def test_lazy_views(case):
    """Conj and neg bits change neither values nor gradients."""
    for trial in trials(case, dtypes=DOUBLES, layouts=("neg", "conj", "mixed_bits")):
        needless = trial.layout == "mixed_bits" and len(trial.data) < 2
        if needless or (trial.layout == "conj" and trial.dtype not in COMPLEX):
            continue
        with trial.described():
            trial.verify()
            graded = "first_derivatives" not in case.skip and case.tolerance is not UNSPECIFIED
            if graded and derivatives.differentiable(trial):
                plain = derivatives.gradients(Trial(case, trial.call, trial.dtype))
                compare(derivatives.gradients(trial, layout=trial.layout), plain)


@check(lambda case: is_real_case(case) and has_tensors(case) and not takes_complex(case))
def test_complex(case):
    """An operation that the schema does not give a rule for complex tensors refuses them."""
    for call in case.complex_twin().samples(case.sizes[0]):
        with Trial(case, call, torch.complex128).described() as trial:
            if torch.complex128 in trial.dtypes:
                with pytest.raises(RuntimeError, match="complex128"):
                    trial.run(trial.tensors())


@check()
def test_empty(case):
    for trial in trials(case, sizes=[0], dtypes=(case.dtypes[0], case.dtypes[-1])):
        with trial.described():
            try:
                trial.expected()
            except ValueError:
                with pytest.raises((RuntimeError, IndexError, ValueError)):
                    trial.run(trial.tensors())
                continue
            trial.verify()
            if trial.dtype in INEXACT and derivatives.differentiable(trial):
                derivatives.gradients(trial)


def edge_calls(case, dtype):
    yield from (edge for edge in case.edges if isinstance(edge, Call))
    numbers = [edge for edge in case.edges if not isinstance(edge, Call)]
    if dtype not in INEXACT:
        whole = [int(x) for x in numbers if math.isfinite(x) and -(2**63) <= x < 2**63]
        numbers = [x for x in dict.fromkeys(whole) if rounded(x, dtype) == x]
    if numbers:
        first = case.samples(case.sizes[0])[0]
        columns = np.array(list(itertools.product(numbers, repeat=len(data_of(first))))).T
        data = [Values(c, dtype=d.dtype) for c, d in zip(columns, data_of(first), strict=True)]
        args, kwargs = fill(first, data)
        yield Call(*args, **kwargs).only(*first.dtypes or case.dtypes).gives(first.result)


@check(lambda case: case.edges)
def test_edges(case):
    for dtype in case.dtypes:
        for trial in trials(case, dtypes=[dtype], calls=list(edge_calls(case, dtype))):
            with trial.described():
                trial.verify(each=True)


@check(lambda case: case.operation in IN_PLACE and not case.function)
def test_in_place(case):
    name = f"{case.operation}_"
    # An operation that is not a method is reached by `inplace=True`, which calls the private one.
    method = getattr(torch.Tensor, name, None) or getattr(torch._C._private, name)
    checked = 0
    for trial in trials(case, layouts=("contiguous", "strided", LAZY[-1])):
        if not trial.data or not trial.call.args or trial.call.args[0] is not trial.data[0]:
            continue
        with trial.described():
            if trial.expected()[0].shape != trial.arrays[0].shape:
                with pytest.raises(RuntimeError):
                    trial.run(trial.tensors(), method)
            elif trial.result_dtype(0) == trial.dtypes[0]:
                checked += 1
                trial.verify(method, mutates=True)
                if trial.dtype in DOUBLES and derivatives.differentiable(trial):
                    compare(derivatives.gradients(trial, method), derivatives.gradients(trial))
    assert checked or case.dtypes == COMPLEX, "no sample has a result that fits its first argument"


@check(lambda case: case.operation in OUT and not case.function and not case.mutates)
def test_out(case):
    for trial in trials(case, dtypes=(case.dtypes[0], case.dtypes[-1])):
        with trial.described():
            expected = trial.expected()
            dtypes = [trial.result_dtype(i) for i in range(len(expected))]
            ones = [rounded(np.ones(e.shape), d) for e, d in zip(expected, dtypes, strict=True)]
            placed = [place(one, d, "strided") for one, d in zip(ones, dtypes, strict=True)]
            empty = [torch.empty(0, dtype=d, device=target.device) for d in dtypes]
            for outs in [out for out, _ in placed], empty:
                results = trial.run(trial.tensors(), out=outs[0] if len(outs) == 1 else tuple(outs))
                assert all(r is out for r, out in zip(results, outs, strict=True))
                trial.check(outs, expected)
            for out, storage in placed:
                wanted = memory(to_numpy(out), out.dtype, "strided")
                assert np.array_equal(to_numpy(storage), wanted, equal_nan=True)


def points(case):
    """Each trial in DOUBLES, as a function with the arrays at which to differentiate it."""
    for trial in differentiable_trials(case, dtypes=DOUBLES):
        arrays = [trial.arrays[i] for i in derivatives.differentiable(trial)]
        yield trial, derivatives.as_function(trial, dtypes=DOUBLES), arrays


@check(has_derivatives)
def test_first_derivatives(case):
    for trial, function, arrays in points(case):
        with trial.described():
            derivatives.check_finite_differences(function, arrays)


@check(lambda case: has_derivatives(case) and "first_derivatives" not in case.skip)
def test_second_derivatives(case):
    for trial, function, arrays in points(case):
        with trial.described():
            derivatives.check_finite_differences(*derivatives.gradient_function(function, arrays))


@check(lambda case: has_derivatives(case) and "first_derivatives" not in case.skip)
def test_forward_mode(case):
    for trial, function, arrays in points(case):
        with trial.described():
            transforms.check_forward_against_reverse(function, arrays)


@check(lambda case: has_tensors(case) and case.tolerance is not UNSPECIFIED)
def test_vmap(case):
    for trial in trials(case, dtypes=set(DOUBLES) & set(case.dtypes) or case.dtypes[:1]):
        if trial.data:
            with trial.described():
                transforms.check_vmap_against_loop(trial)


@check(lambda case: has_derivatives(case) and not {"first_derivatives", "vmap"} & set(case.skip))
def test_vmap_of_gradients(case):
    for trial, function, arrays in points(case):
        with trial.described():
            transforms.check_batched_gradients(function, arrays)


def compare(gradients, expected, dtype=torch.float64):
    for gradient, wanted in zip(gradients, expected, strict=True):
        own = dtype.to_complex() if np.iscomplexobj(wanted) else dtype.to_real()
        assert_close(gradient, wanted, own, GRADIENT_TOLERANCE)


@check(lambda case: has_derivatives(case) and case.tolerance is not UNSPECIFIED)
def test_gradients_agree(case):
    """Backward kernels differ by dtype, layout and which gradients are wanted."""
    for trial in itertools.chain(
        differentiable_trials(case, dtypes=INEXACT),
        differentiable_trials(case, dtypes=[torch.float32], layouts=VIEWS),
        differentiable_trials(case, dtypes=[torch.complex64], layouts=["transposed"]),
    ):
        wide = Trial(case, trial.call, widest(trial.dtype))
        wide.arrays = trial.arrays
        if derivatives.differentiable(wide) != derivatives.differentiable(trial):
            continue
        with trial.described():
            expected = derivatives.gradients(wide, layout=trial.layout)
            if trial.dtype not in DOUBLES:
                compare(derivatives.gradients(trial, layout=trial.layout), expected, trial.dtype)
            elif len(expected) > 1:
                for i, wanted in enumerate(expected):
                    compare(derivatives.gradients(trial, only=i), [wanted])


def check_errors(case, function=None):
    for error in case.errors:
        with Trial(case, error.call, error.dtype or case.dtypes[0]).described() as trial:
            tensors = trial.tensors()
            if target.is_gpu() and error.message == "ZeroDivision":
                trial.run(tensors, function)  # the value is unspecified, but nothing traps
                continue
            with pytest.raises(error.error) as raised:
                trial.run(tensors, function)
            # What a GPU reports later has the name of the primitive that met it.
            message = re.sub(r"^\w+(?=:.* earlier kernel)", case.operation, str(raised.value))
            assert re.search(error.message, message)


@check(lambda case: case.errors)
def test_errors(case):
    check_errors(case)


@check(lambda case: has_tensors(case) and set(WIDE_FLOATS) & set(case.dtypes))
def test_composite(case):
    """The primitives alone give what the fused kernels do."""
    for trial in trials(case, sizes=case.sizes, dtypes=WIDE_FLOATS):
        with trial.described():
            graded = case.tolerance is not UNSPECIFIED and derivatives.differentiable(trial)
            fused = derivatives.gradients(trial) if graded else None
            with torch.backends.primitives_only():
                trial.verify()
                if graded:
                    compare(fused, derivatives.gradients(trial), trial.dtype)


@check()
def test_compiled(case):
    """Compiled, with something pointwise on either side so that there are nodes to fuse with."""

    def padded(*args, **kwargs):
        if not case.mutates:
            args = substitute(args, lambda v: v.clone() if isinstance(v, torch.Tensor) else v)
        results = case.callable()(*args, **kwargs)
        if case.mutates:
            return results
        return [r.clone() if isinstance(r, torch.Tensor) else r for r in as_list(results)]

    def compiled(function):
        def run(*args, **kwargs):
            with deferring_everything():
                return torch.compile(function)(*args, **kwargs)

        return run

    alone = compiled(case.callable())
    for trial in trials(case):
        with trial.described():
            trial.verify(compiled(padded))
    layouts = ("contiguous",) if "layouts" in case.skip else ("contiguous", "mixed")
    for trial in trials(case, dtypes=case.dtypes[:1], layouts=layouts):
        with trial.described():
            trial.verify(alone)
    if case.tolerance is not UNSPECIFIED and not case.mutates:
        for trial in differentiable_trials(case, dtypes=DOUBLES):
            with trial.described(), deferring_everything():
                compare(derivatives.gradients(trial, alone), derivatives.gradients(trial))
    check_errors(case, alone)


def description(tensor):
    """What a shape rule decides. The stride of a dimension of one element means nothing."""
    steps = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return tuple(tensor.shape), tensor.dtype, steps


@check()
def test_meta(case):
    layouts = ("contiguous",) if "layouts" in case.skip else ("contiguous", *VIEWS[:2])
    for trial in trials(case, dtypes=(case.dtypes[0], case.dtypes[-1]), layouts=layouts):
        with trial.described():
            results = trial.run(trial.tensors("meta"), device="meta")
            assert all(result.device.type == "meta" for result in results)
            real = trial.run(trial.tensors())
            assert [description(r) for r in results] == [description(r) for r in real]


def plain_arguments(trial):
    return repr(fill(trial.call, itertools.repeat(None)))


@check(lambda case: has_tensors(case) and "meta" not in case.skip)
def test_symbolic(case):
    """Rules traced at one size hold at another."""
    n, checked = case.sizes[0], 0
    at = [trials(case, sizes=[size], dtypes=case.dtypes[:1]) for size in (n, n + 2)]
    for traced, other in zip(*at, strict=True):
        if plain_arguments(traced) != plain_arguments(other):
            continue
        with traced.described():
            tensors, bindings = [], {}
            for tensor, array in zip(traced.tensors(), other.arrays, strict=True):
                sizes = list(zip(tensor.shape, array.shape, strict=True))
                names = [None if a == b else f"n{a}_{b}" for a, b in sizes]
                bindings |= {name: b for name, (_, b) in zip(names, sizes, strict=True) if name}
                tensors.append(torch._C._symbolic_meta(tensor, names))
            with torch._C._GuardLog() as log:
                results = traced.run(tensors, device="meta")
            assert log.holds(bindings), f"the guards {log.guards} fail at {bindings}"
            shapes = [list(result.shape) for result in other.run(other.tensors())]
            assert [torch._C._evaluate_shape(result, bindings) for result in results] == shapes
            checked += bool(bindings)
    assert checked, "no sample has a dimension that depends on n, with other arguments that do not"
