"""The files of exported programs."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pytest

import sampan as torch
from harness.exporting import read_file, write_file
from sampan.export import export, load, save

VERSION_1 = Path(__file__).parents[1] / "data" / "export_version_1.sampan"


def test_a_file_of_version_1_still_runs():
    """Its model: relu(linear(x)) with the first column of x added, and a count of the rows seen."""
    program = load(VERSION_1)
    assert program.range_constraints == {"batch": (0, 16)}
    weight, bias = (
        program.state_dict[f"linear.{name}"].numpy(force=True) for name in ("weight", "bias")
    )
    np.testing.assert_array_equal(weight, np.arange(6).reshape(2, 3) - 2)
    x = np.random.default_rng(0).standard_normal((5, 3), dtype=np.float32)
    module = program.module()
    result = module(torch.from_numpy(x))
    expected = np.maximum(x @ weight.T + bias, 0)
    expected[:, 0] += x[:, 0]
    np.testing.assert_allclose(result["scores"].numpy(force=True), expected, atol=1e-5)
    assert (result["half"], module.seen.item()) == (2, 5)


def test_every_kind_of_constant_is_kept():
    constants = [
        torch.zeros(0, 3, dtype=torch.int16),
        torch.tensor(True),
        torch.tensor([1 + 2j], dtype=torch.complex128).conj(),
        torch.tensor([1.5], dtype=torch.bfloat16),
        torch.arange(6.0).view(2, 3).T[1:],
    ]
    bits = torch.tensor([1, 2], dtype=torch.uint8).view(torch.bits16)

    def program(x):
        numbers = [x + n for n in (True, 2**62 + 1, -0.0, 0.1, -np.inf, np.nan, 1j)]
        return [*constants, bits.view(torch.int16), *numbers]

    file, x = io.BytesIO(), torch.tensor([1])
    save(export(program, (x,)), file)
    file.seek(0)
    for got, wanted in zip(load(file).module()(x), program(x), strict=True):
        assert (got.dtype, got.shape, repr(got.tolist())) == (
            wanted.dtype,
            wanted.shape,
            repr(wanted.tolist()),
        )


def test_a_failed_save_leaves_the_old_file(tmp_path):
    program = load(VERSION_1)
    save(program, tmp_path / "p")
    before = (tmp_path / "p").read_bytes()
    program.state_dict["linear.bias"] = torch.zeros(7)
    with pytest.raises(ValueError, match=r"'linear.bias' is float32\[7\]"):
        save(program, tmp_path / "p")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "missing")


def test_any_damaged_byte_is_noticed(tmp_path):
    whole, pick = VERSION_1.read_bytes(), random.Random(0)
    for _ in range(300):
        at = pick.choice([pick.randrange(len(whole)), len(whole) - pick.randint(1, 40)])
        changed = whole[:at] + bytes([whole[at] ^ 1 << pick.randrange(8)]) + whole[at + 1 :]
        (tmp_path / "p").write_bytes(pick.choice([changed, changed, whole[:at]]))
        with pytest.raises(RuntimeError, match=f"cannot load {tmp_path}"):
            load(tmp_path / "p")


def put(*path):
    *keys, last, value = path

    def change(metadata):
        for key in keys:
            metadata = metadata[key]
        metadata[last] = value(metadata) if callable(value) else value

    return change


def shaped(formula):
    return put("graph", "values", -1, "shape", [formula])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (put("version", "2"), "newer version 2"),
        (put("format", "pt"), "no exported program"),
        (put("graph", "[" * 10**6), "nested too deeply"),
        (put("nesting", "[" * 10**6), "nested too deeply"),
        (put("nesting", json.dumps({"inputs": [], "outputs": ["tensor"]})), "nesting"),
        (put("graph", "{"), "not valid JSON"),
        (put("graph", "nodes", 0, "inputs", 0, 5), "cyclic"),
        (put("graph", "nodes", lambda graph: graph["nodes"][::-1]), "cyclic"),
        (put("graph", "nodes", 0, "inputs", 0, 10**6), "an integer from 0 to"),
        (put("graph", "nodes", 0, "inputs", [None]), "lacks the input"),
        (put("graph", "nodes", 0, "outputs", [0]), "already exists"),
        (put("graph", "nodes", 0, "op", "os.system"), '"os.system", which this release'),
        (put("graph", "nodes", 0, "op", "_write"), '"_write", which this release'),
        (put("graph", "nodes", 0, "attributes", "colour", 1), "unknown attribute"),
        (put("graph", "values", -1, "dtype", "int8"), "but the graph says int8"),
        (put("graph", "values", 0, "shape", [9, 9]), "'linear.weight' is 2, but it must be 9"),
        (put("graph", "inputs", 0, "names", ["other"]), "lacks the tensor 'other'"),
        (put("graph", "mutations", 0, "input", 0), "may not change"),
        (shaped("__import__('os')"), "not an expression"),
        (shaped("batch//0"), "divided by zero"),
        (shaped("(" * 10**6), "nested too deeply"),
        (shaped("*".join(f"((batch + {i})//97 + 1)" for i in range(60))), "terms and factors"),
    ],
)
def test_a_wrong_graph_is_refused_by_name(tmp_path, change, message):
    metadata, tensors = read_file(VERSION_1)
    change(metadata)
    write_file(tmp_path / "p", metadata, tensors)
    with pytest.raises(RuntimeError, match=f"cannot load {tmp_path}.*{message}"):
        load(tmp_path / "p")
