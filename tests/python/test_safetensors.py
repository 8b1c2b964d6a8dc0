import json
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import sampan as torch
from harness import ALL, Data
from harness.dtypes import numpy_dtype, to_numpy
from harness.layouts import VIEWS, place, representable
from sampan.safetensors import load_file, load_metadata, save_file

IN_NUMPY = [dtype for dtype in ALL if dtype != torch.bfloat16]
PAIR = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def arrays():
    rng = np.random.default_rng(0)
    return {
        f"{dtype} é {shape}": Data(*shape).draw(rng, dtype).astype(numpy_dtype(dtype))
        for dtype in IN_NUMPY
        for shape in [(), (3,), (2, 0), (2, 3, 5)]
    }


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


def encode(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_the_reference_package_reads_our_files(path):
    save_file({k: torch.from_numpy(v) for k, v in arrays().items()}, path, {"a": 'b"\n'})
    assert_same(safetensors.numpy.load_file(path), arrays())
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"a": 'b"\n'}


def test_we_read_the_files_of_the_reference_package(path):
    safetensors.numpy.save_file(arrays(), path, {"a": "b"})
    assert_same({k: v.numpy() for k, v in load_file(str(path)).items()}, arrays())
    assert load_metadata(path) == {"a": "b"}


def test_a_file_written_from_pytorch(path, request):
    tensors = load_file(request.path.parent / "data" / "bfloat16.safetensors")
    assert tensors["weight"].dtype == torch.bfloat16
    assert tensors["weight"].tolist() == [[1, -2.5], [2.0**100, 0.15625]]
    save_file(tensors, path, {"format": "pt"})
    original = (request.path.parent / "data" / "bfloat16.safetensors").read_bytes()
    assert dict(safetensors.deserialize(path.read_bytes())) == dict(
        safetensors.deserialize(original)
    )


@pytest.mark.parametrize("layout", VIEWS)
def test_views_are_saved_by_value(path, layout):
    values = representable(np.arange(24.0).reshape(2, 3, 4), layout)
    tensor = place(values, torch.float32, layout)[0].requires_grad_()
    save_file({"a": tensor, "b": tensor}, path)
    assert_same({k: to_numpy(v) for k, v in load_file(path).items()}, {"a": values, "b": values})


def test_unusual_but_valid_files(path):
    save_file({}, path)
    assert (load_file(path), load_metadata(path)) == ({}, {})
    flags = {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]}
    path.write_bytes(encode({"__metadata__": None, "flags": flags}, bytes([0, 1, 7])))
    assert load_file(path)["flags"].view(torch.uint8).tolist() == [0, 1, 1]
    assert load_file(path, device="meta")["flags"].device.type == "meta"


DAMAGED = {
    "claims a header": struct.pack("<Q", 2**64 - 1) + b"{}",
    "its header has 1000 bytes": struct.pack("<Q", 1000) + b"{}",
    "not valid JSON": encode(b'{"\xff": {}}'),
    "header is a list": encode(b"[" * 100_000),
    "an object, which is nested too deeply": encode(b'{"a":' * 100_000),
    "a list, which is nested too deeply": encode(b'{"a":{"shape":' + b"[" * 100_000),
    '"a" twice': encode(b'{"a":%b,"a":{}}' % json.dumps(PAIR).encode()),
    '"a" is the number 3': encode({"a": 3}),
    '"a" needs a dtype': encode({"a": {"shape": [2]}}),
    '"a" has the unsupported dtype "F7"': encode({"a": PAIR | {"dtype": "F7"}}),
    '"shape" of "a" cannot hold the number -2': encode({"a": PAIR | {"shape": [-2]}}),
    "cannot hold the number 2.5": encode({"a": PAIR | {"shape": [2.5]}}),
    "cannot hold the number 9223372036854775808": encode({"a": PAIR | {"shape": [2**63]}}),
    "more than 64 numbers": encode({"a": PAIR | {"shape": [1] * 65}}),
    "impossibly large": encode({"a": PAIR | {"shape": [2**62 + 2]}}),
    "needs 12 bytes": encode({"a": PAIR | {"shape": [3]}}),
    "cannot hold the offsets": encode({"a": PAIR | {"data_offsets": [8]}}),
    'truncated: tensor "a"': encode({"a": PAIR | {"shape": [2**48], "data_offsets": [0, 2**50]}}),
    "starts at byte 0": encode({"a": PAIR, "b": PAIR}),
    "starts at byte 4": encode({"a": PAIR | {"data_offsets": [4, 12]}}, bytes(12)),
    "4 bytes follow": encode({"a": PAIR}, bytes(12)),
    '"step" of "__metadata__"': encode({"__metadata__": {"step": 1}, "a": PAIR}),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named(path, message):
    path.write_bytes(DAMAGED[message])
    with pytest.raises(RuntimeError, match=f"{path.name}.*{message}"):
        load_file(path)


def test_every_truncation_is_refused(path):
    whole = encode({"a": PAIR})
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(RuntimeError, match="truncated"):
            load_file(path)


def test_errors_of_the_system_keep_their_class(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        load_file(path)
    with pytest.raises(FileNotFoundError):
        save_file({}, path / "below")
    with pytest.raises(IsADirectoryError):
        load_file(path.parent)
    with pytest.raises(IsADirectoryError):
        save_file({}, path.parent)


@pytest.mark.parametrize(
    ("tensors", "metadata", "error", "message"),
    [
        ({"a": torch.ones(2, device="meta")}, None, ValueError, '"a" has no data'),
        ({"__metadata__": torch.ones(2)}, None, ValueError, "__metadata__"),
        ({"a": 1.5}, None, TypeError, "'a'.*float"),
        ({1: torch.ones(2)}, None, TypeError, "1"),
        ({}, {"step": 1}, TypeError, "'step'.*int"),
    ],
)
def test_a_refused_save_keeps_the_old_file(path, tensors, metadata, error, message):
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        save_file(tensors, path, metadata)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("on_limit", ["SIG_IGN", "SIG_DFL"])
def test_a_save_that_fails_or_is_killed_halfway_keeps_the_old_file(path, on_limit):
    path.write_bytes(b"old")
    script = f"""
import resource, signal, sys, sampan.safetensors
signal.signal(signal.SIGXFSZ, signal.{on_limit})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sampan.safetensors.save_file({{"a": sampan.ones(1000)}}, sys.argv[1])
"""
    child = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert path.read_bytes() == b"old"
    if on_limit == "SIG_DFL":
        assert child.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in child.stderr
        assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions(path):
    path.touch(0o640)
    link = path.with_name("latest")
    link.symlink_to(path.name)
    save_file({"a": torch.ones(2)}, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert load_file(path)["a"].tolist() == [1, 1]
