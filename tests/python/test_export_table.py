"""The operation table, exported: saved and loaded, at other sizes, and through ONNX Runtime."""

import functools
import io
import itertools
import random
import re
from pathlib import Path

import pytest

import sampan as torch
from harness import COMPLEX, UNSPECIFIED, Scaled
from harness.dtypes import to_numpy
from harness.exporting import (
    NEED_VALUES,
    as_function,
    read_file,
    run_session,
    seeded,
    session,
    write_file,
)
from harness.tolerance import assert_close
from harness.trial import fill, trials
from opgen.schema import read_family
from sampan.export import Dim, export
from sampan.onnx._model import RULES
from table import all_cases

ROOT = Path(__file__).parents[2]
CASES = all_cases()
SCHEMA = {
    f"{op.name}.{op.overload}".rstrip("."): op
    for path in ROOT.glob("ops/*.yaml")
    for op in read_family(path)
}
MANUAL = (ROOT / "docs" / "export.md").read_text()
REFUSALS = set(re.findall(r"`([\w.]+)`", "".join(re.findall(r"^\| `.*?\|", MANUAL, re.MULTILINE))))
# Fusing changes roundings, and another runtime has other kernels.
CLOSE = Scaled(64, half=4)

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def exportable(case, **options):
    """The trials that need no values. Only a case that cannot run on meta may have others."""
    for trial in trials(case, **options):
        try:
            if "meta" in case.skip:
                export(as_function(trial), (trial.tensors(),))
            yield trial
        except RuntimeError as error:
            assert NEED_VALUES in str(error) or "cannot hold a generator" in str(error)


def together(chosen):
    """One function of all the trials' tensors, which also returns those, and a maker of them."""

    def function(lists):
        pairs = zip(chosen, lists, strict=True)
        return [result for trial, tensors in pairs for result in as_function(trial)(tensors)]

    return function, lambda: [trial.tensors() for trial in chosen]


def compare(case, results, expected, tolerance=CLOSE):
    for result, wanted in zip(results, expected, strict=True):
        if not isinstance(wanted, torch.Tensor):
            assert result == wanted
            continue
        assert result.dtype == wanted.dtype
        allowed = UNSPECIFIED if "empty" in case.name else tolerance
        assert_close(to_numpy(result), to_numpy(wanted), wanted.dtype, allowed)


@every_case
def test_saved_and_loaded(case, tmp_path):
    ends = (case.dtypes[0], case.dtypes[-1])
    chosen = list(exportable(case, dtypes=ends, sizes=case.sizes[:1]))
    if "layouts" not in case.skip:
        chosen += exportable(case, dtypes=ends[:1], layouts=["transposed"])
    function, make = together(chosen)
    torch.export.save(export(function, (make(),)), tmp_path / "program")
    loaded = torch.export.load(tmp_path / "program").module()
    given, eager = make(), make()
    compare(case, seeded(loaded, given), seeded(function, eager))
    compare(case, itertools.chain(*given), itertools.chain(*eager))


def plain_arguments(trial):
    return repr(fill(trial.call, itertools.repeat(None)))


@every_case
def test_other_sizes(case):
    """With the sizes that depend on n dynamic, a run gives eager's answer, or at 0 and 1 raises."""
    if {"meta", "symbolic"} & set(case.skip):
        return
    n = case.sizes[0]
    at = [list(trials(case, sizes=[size], dtypes=case.dtypes[:1])) for size in (n, n + 2, 1, 0)]
    for i, (traced, other) in enumerate(zip(at[0], at[1], strict=True)):
        pairs = [
            list(zip(a.shape, b.shape, strict=True))
            for a, b in zip(traced.arrays, other.arrays, strict=True)
        ]
        if plain_arguments(traced) != plain_arguments(other) or not any(
            a != b for p in pairs for a, b in p
        ):
            continue
        function = as_function(traced)

        def exported(bounded, traced=traced, function=function, pairs=pairs):
            def dim(a, b):
                return Dim(f"n{a}_{b}", **{"min": min(a, b), "max": max(a, b)} if bounded else {})

            shapes = [[None if a == b else dim(a, b) for a, b in sizes] for sizes in pairs]
            return export(function, (traced.tensors(),), dynamic_shapes=[shapes]).module()

        with traced.described():
            try:
                module = exported(bounded=False)
            except RuntimeError as error:
                assert "does not follow" in str(error)
                try:
                    module = exported(bounded=True)
                except RuntimeError as error:
                    # The sizes are related, or only some of those between the two will do.
                    assert "does not follow" in str(error)
                    continue
            compare(case, seeded(module, other.tensors()), seeded(function, other.tensors()))
            for small in [each[i] for each in at[2:] if len(each) == len(at[0])]:
                try:
                    results = seeded(module, small.tensors())
                except (RuntimeError, IndexError, ValueError, TypeError):
                    continue
                compare(case, results, seeded(function, small.tensors()))


def check_onnx(case, chosen, **options):
    function, make = together(chosen)
    program = export(function, (make(),))
    file = io.BytesIO()
    torch.onnx.export(program, (), file, **options)
    tensors = list(itertools.chain(*make()))
    arrays = run_session(session(file.getvalue()), tensors)
    expected = [result for result in function(make()) if isinstance(result, torch.Tensor)]
    is_random = any(node.op == "_random_key" for node in program.graph.nodes)
    results = map(torch.from_numpy, arrays[: len(expected)])
    compare(case, results, expected, UNSPECIFIED if is_random else CLOSE)


@every_case
def test_onnx_runtime(case):
    # ONNX Runtime has no NumPy type for bfloat16, and few kernels for float64.
    usual = [d for d in case.dtypes if d not in (torch.bfloat16, torch.float64, *COMPLEX)]
    chosen = list(exportable(case, dtypes=usual or case.dtypes[:1]))
    chosen += exportable(case, dtypes=usual[:1], sizes=case.sizes[1:2]) if usual else []
    chosen = [trial for trial in chosen if "bfloat16" not in repr(trial.call)]
    groups = [chosen]
    while groups:
        group = groups.pop()
        try:
            if group:
                check_onnx(case, group)
        except (NotImplementedError, AssertionError) as error:
            if len(group) > 1:
                groups += [[trial] for trial in group]
                continue
            with group[0].described():
                named = re.search(r"the operation ([\w.]+)|the dtype sampan.(\w+)", str(error))
                if not named or not REFUSALS & set(named.groups()):
                    raise
        except ValueError as error:
            assert "returns no tensor" in str(error)


def test_the_manual_lists_what_onnx_refuses():
    untranslated = {
        name
        for name in torch._C._storable_operations()
        if name not in RULES and SCHEMA[name].kind != "fused"
    }
    partly = {"view.dtype", "_integers", "_avg_pool"}
    dtypes = {name for name in REFUSALS if isinstance(getattr(torch, name, None), torch.dtype)}
    assert REFUSALS - dtypes == untranslated | partly


def signature(name):
    op = SCHEMA[name]
    params = [
        f"{p.type.tag}{'?' * p.optional} {p.name}{f'={p.default}' if p.default else ''}"
        for p in op.params
    ]
    return f"{name}({', '.join(params)}) -> {op.returns}"


def test_operations_in_files_keep_their_signatures():
    """Stored programs call these by name, so none may go or change, even a private one.

    A new operation adds its line to the list. A parameter may be added at the end, with a default
    that keeps the old behaviour. For any other change, add an operation and keep the old one.
    """
    listed = (ROOT / "tests" / "data" / "export_operations.txt").read_text().splitlines()
    current = sorted(map(signature, torch._C._storable_operations()))
    assert [line for line in listed if line not in current] == [], "changed or removed"
    assert [line for line in current if line not in listed] == [], "add these to the list"


@functools.cache
def single_calls(folder):
    """For each operation, a few of the nodes that the table makes, with their inputs' values."""
    found = {}
    for case in CASES:
        chosen = list(exportable(case, dtypes=case.dtypes[:1]))[:4]
        function, make = together(chosen)

        def with_gradients(lists, function=function):
            leaves = [t for tensors in lists for t in tensors if t.requires_grad]
            results = [r for r in function(lists) if getattr(r, "requires_grad", False)]
            weights = [torch.ones_like(result) for result in results]
            return torch.autograd.grad(results, leaves, weights, allow_unused=True)

        lists = make()
        if re.search("conv|pool|softmax|gelu|relu", case.name) and not case.mutates:
            lists = [[t.requires_grad_(t.is_floating_point()) for t in ts] for ts in lists]
            program = export(lambda ts, f=function, g=with_gradients: (f(ts), g(ts)), (lists,))
        else:
            program = export(function, (lists,))
        if all(len(found.get(node.op, ())) >= 8 for node in program.graph.nodes):
            continue
        torch.export.save(program, folder / "sample")
        graph = read_file(folder / "sample")[0]["graph"]
        for node in graph["nodes"]:
            values = [graph["values"][x] if isinstance(x, int) else x for x in node["inputs"]]
            found.setdefault(node["op"], []).append((node, values))
    return found


def spoil(pick, item, huge):
    numbers = [-(2**62), -2, -1, 0, 0, 1, 2, 3, 7, 70, *[2**31 - 1] * huge, 2**62]
    if isinstance(item, list):
        item = list(item)
        if item and pick.random() < 0.7:
            item[pick.randrange(len(item))] = pick.choice(numbers)
            return item
        return item[1:] if pick.random() < 0.5 else [*item, pick.choice([1, 2])]
    if isinstance(item, bool):
        return not item
    if isinstance(item, str):
        return pick.choice(["float32", "float64", "int64", "uint8", "bool", "float16", "complex64"])
    return pick.choice(numbers)


def try_spoiled(pick, path, node, values):
    """Loads and runs one node, with a few of its attributes, shapes and dtypes changed."""
    attributes = dict(node["attributes"])
    values = [dict(value) if value and "shape" in value else value for value in values]
    tensors = [value for value in values if value and "shape" in value]
    places = [(attributes, key) for key in attributes]
    places += [(value, key) for value in tensors for key in ("shape", "shape", "dtype")]
    for holder, key in pick.choices(places, k=pick.choice([0, 1, 1, 2, 3])):
        # A size in the billions is valid, and would only be slow.
        holder[key] = spoil(pick, holder[key], key not in ("shape", "size", "length", "n", "count"))
    # Some changes pass the checks that compare one tensor with another.
    if tensors and pick.random() < 0.4:
        old, new = pick.choice([*pick.choice(tensors)["shape"], 1]), pick.choice([0, 0, 1, 2, 40])
        dtype = pick.choice([None, spoil(pick, "", False)])
        for value in tensors:
            value["shape"] = [new if size == old else size for size in value["shape"]]
            value["dtype"] = dtype if dtype and "float" in value["dtype"] else value["dtype"]
    if values and pick.random() < 0.15:
        values[pick.randrange(len(values))] = pick.choice([None, {"number": 2}, {"number": 0.5}])
    ids = iter(range(len(tensors)))
    for value in tensors:
        value["contiguous"] = False
    graph = {
        "values": tensors,
        "inputs": [
            {
                "kind": "USER_INPUT",
                "names": [str(i)],
                "unsaved": [],
                "requires_grad": False,
                "value": i,
            }
            for i in range(len(tensors))
        ],
        "nodes": [
            node
            | {
                "inputs": [next(ids) if value and "shape" in value else value for value in values],
                "attributes": attributes,
                "outputs": [None] * len(node["outputs"]),
            }
        ],
        "loses_gradient": False,
    } | {key: [] for key in ("dims", "guards", "mutations", "outputs")}
    write_file(path, {"format": "sampan.export", "version": "1", "graph": graph, "nesting": ""}, {})
    try:
        program = torch._C._load_program(bytes(path))
        fill_value = pick.choice([0, 1, 1, 90, -3])
        inputs = [
            torch.full(value["shape"][::-1], fill_value).to(getattr(torch, value["dtype"]))
            for value in tensors
        ]
        program.run(
            [
                x.permute(tuple(range(x.ndim))[::-1])
                if pick.random() < 0.3
                else x.view(x.shape[::-1])
                for x in inputs
            ]
        )
    except (RuntimeError, ValueError, IndexError, TypeError):
        return False
    return True


def test_spoiled_nodes_raise_or_run(tmp_path):
    """Shape rules check what their kernels rely on. Run it under a sanitizer to see every fault."""
    outcomes = []
    for name, samples in sorted(single_calls(tmp_path).items()):
        pick = random.Random(name)
        for _ in range(40):
            outcomes.append(try_spoiled(pick, tmp_path / "spoiled", *pick.choice(samples)))
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9
