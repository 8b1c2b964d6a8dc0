"""An input is a graph, its nesting, its tensors' header and their data, with zeros between.

It gets the right checksum. If it loads and its values are small, it is also run.
"""

import contextlib
import io
import json
import math
import random
import re
import warnings
import zlib

import sampan as torch
from fuzz_targets import refusals
from fuzz_targets.safetensors import joined, split
from sampan.export import Dim, export, load, save

NUMBERS = [
    *range(-3, 9),
    *(sign * 2**bits + step for sign in (1, -1) for bits in (6, 31, 32, 62) for step in (-1, 0, 1)),
    *(2**63 - 1, -(2**63), -(2**63) + 2**32),
]
DTYPES = ["bool", "uint8", "int32", "int64", "bfloat16", "float32", "float64", "complex64", "bits8"]
OTHERS = [None, True, False, [], {}, "", "n", "n//2", "2*n - 1", 0.5, -1e308, {"float": "nan"}]
MISMATCH = re.compile(r"node (\d+) \S+ gives (\w+)(\[.*?\]), but the graph says (\w+)(\[.*?\])")


def _as_input(program):
    file = io.BytesIO()
    save(program, file)
    header, body = split(file.getvalue())
    entries = json.loads(header)
    metadata = entries.pop("__metadata__")
    entries = dict(sorted(entries.items()))
    texts = (metadata["graph"], metadata["nesting"], json.dumps(entries))
    return b"\0".join([*(text.encode() for text in texts), body])


def _models():
    """Their tensors have one dtype, so that the data is in the order of the checksum."""
    layers = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU()).eval()
    yield export(layers, (torch.ones(4, 3),), dynamic_shapes=[{0: Dim("n", max=9)}])

    def nested(x, more):
        more["total"].add_(x.sum())
        return {"pairs": x[1:].repeat(2)[::3], "size": (x.shape[0] // 2, "text")}

    example = (torch.ones(8), {"total": torch.zeros(())})
    yield export(nested, example, dynamic_shapes=[{0: Dim("n", min=4)}, None])


def _operations():
    from harness.exporting import as_function
    from harness.trial import trials
    from table import all_cases

    seen = set()
    for case in all_cases():
        for trial in trials(case, dtypes=case.dtypes[-1:]):
            with contextlib.suppress(RuntimeError):  # it needs values, or holds a generator
                program = export(as_function(trial), (trial.tensors(),))
                if fresh := {node.op for node in program.graph.nodes} - seen:
                    seen |= fresh
                    yield program


def seeds(whole_table=True):
    yield from map(_as_input, _models())
    yield from map(_as_input, _operations() if whole_table else ())


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def mutate(data, seed):
    pick, parts = random.Random(seed), data.split(b"\0", 2)
    which = int(pick.random() < 0.1)
    try:
        tree = json.loads(parts[which])
        roots = [tree]
        if not which and pick.random() < 0.9:
            roots = [pick.choice(tree["nodes"])["attributes"]] * 2 + [pick.choice(tree["values"])]
        for _ in range(pick.randint(1, 3)):
            places = list(_places(pick.choice(roots)))
            owner, key = pick.choice(places)
            old, (other, other_key) = owner[key], pick.choice(places)
            if pick.random() < 0.1:
                new = pick.choice([*OTHERS, other[other_key]])
            elif isinstance(old, list):
                new = pick.choice([old[1:], old + old[-1:], old[::-1], [*old, 1], old * 65])
            elif isinstance(old, bool):
                new = not old
            elif isinstance(old, str):
                new = pick.choice(DTYPES) if old in DTYPES else old
            else:
                new = pick.choice(pick.choice([NUMBERS, NUMBERS[:12]]))
            owner[key] = json.loads(json.dumps(new))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    parts[which] = json.dumps(tree, separators=(",", ":")).encode()
    return b"\0".join(parts) if pick.random() < 0.8 else None


def _write(path, graph, nesting, entries, body):
    metadata = {
        "format": "sampan.export",
        "version": "1",
        "graph": graph.decode(errors="replace"),
        "nesting": nesting.decode(errors="replace"),
        "crc32": f"{zlib.crc32(graph + nesting + body):08x}",
    }
    rest = b"," + entries[1:] if entries != b"{}" else b"}"
    path.write_bytes(joined(json.dumps({"__metadata__": metadata})[:-1].encode() + rest, body))


def _load(path, graph, *rest):
    """Declares for each node what its shape rule gives, or few changes would reach a kernel."""
    for _ in range(8):
        _write(path, graph, *rest)
        try:
            return load(path)
        except RuntimeError as error:
            if not (found := MISMATCH.search(str(error))):
                raise
        tree = json.loads(graph)
        for output in tree["nodes"][int(found[1])]["outputs"]:
            value = {} if output is None else tree["values"][output]
            if (value.get("dtype"), str(value.get("shape"))) == (found[4], found[5]):
                value |= {"dtype": found[2], "shape": json.loads(found[3])}
        graph = json.dumps(tree).encode()
    return load(path)


def _run(program, graph):
    sizes = {dim["name"]: dim["example"] for dim in graph["dims"]}
    tensors = []
    for entry in graph["inputs"]:
        if entry["kind"] == "USER_INPUT":
            value = graph["values"][entry["value"]]
            shape = [sizes.get(size, size) for size in value["shape"]]
            counts = torch.arange(math.prod(shape)).view(shape) % 3
            tensors.append(counts.to(getattr(torch, value["dtype"])))
    with warnings.catch_warnings(action="ignore"):
        program._current().run(tensors)


def _is_small(program, graph):
    """A valid program may ask for any amount of memory and time."""
    shapes = [json.loads(s) for s in re.findall(r"%\d+: \w+(\[[-\d, ]*\])", str(program))]
    shapes.append([dim["example"] for dim in graph["dims"]])
    whole = all(None not in node["outputs"][:1] for node in graph["nodes"])
    formulas = [s for value in graph["values"] for s in value["shape"] if isinstance(s, str)]
    plain = not any(re.search(r"\d{3}", formula) for formula in formulas)
    return whole and plain and all(math.prod(max(n, 1) for n in shape) < 5000 for shape in shapes)


def check(data, folder):
    parts = data.split(b"\0", 3)
    if len(parts) < 4 or b"opencl" in data or b"_comm_" in data:  # those start other software
        return False
    program = None
    with refusals(RuntimeError):
        program = _load(folder / "program", *parts)
    if program is None:
        return False
    repr(program), program.graph, program.range_constraints
    with refusals(RuntimeError, ValueError, TypeError, IndexError, KeyError, ZeroDivisionError):
        program.module()
        if _is_small(program, graph := json.loads(parts[0])):
            _run(program, graph)
    return True
