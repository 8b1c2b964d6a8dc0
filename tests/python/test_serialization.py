"""Checkpoints, pickling and deep copies."""

import argparse
import collections
import copy
import io
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sampan as torch

DATA = Path(__file__).parent.parent / "data"
DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


def contents(framework):
    """What tests/data/written_by_*.pt hold: each is `save(contents(framework), path)`."""
    base = framework.arange(12.0)
    return {
        "base": base,
        "view": base[2:].view(5, 2).T,
        "dtypes": [framework.arange(3).to(getattr(framework, name)) for name in DTYPES],
        "shapes": [framework.tensor(7), framework.empty(0, 3), framework.ones(1).expand(4)],
        "meta": framework.empty(2, 3, device="meta"),
        "parameter": framework.nn.Parameter(framework.ones(2)),
        "leaf": framework.ones(1, requires_grad=True),
        "model": framework.nn.BatchNorm1d(2).state_dict(),
        "types": (framework.Size([2, 3]), framework.float16, framework.device("cpu")),
        "plain": [None, True, 2**70, 0.5, 1j, "é", b"\xff", {3}, collections.Counter("aab")],
    }


def check_contents(got, framework=torch):
    want = contents(framework)
    assert list(got) == list(want)
    for key in ("types", "plain"):
        assert [(type(x), x) for x in got[key]] == [(type(x), x) for x in want[key]]
    assert got["model"]._metadata == {"": {"version": 2}}

    def tensors(c):
        found = [c[key] for key in ("base", "view", "parameter", "leaf")]
        found += [*c["dtypes"], *c["shapes"], *c["model"].values()]
        return [
            (type(t), t.dtype, t.shape, t.stride(), t.requires_grad, t.is_leaf, t.tolist())
            for t in found
        ]

    assert tensors(got) == tensors(want)
    assert (got["meta"].device.type, got["meta"].shape) == ("meta", (2, 3))
    got["base"][3] = -1
    assert got["view"][1, 0].item() == -1


def saved(obj, framework=torch, **options):
    file = io.BytesIO()
    framework.save(obj, file, **options)
    return io.BytesIO(file.getvalue())


def rewritten(file, name, change):
    """The archive with one entry changed and a correct checksum."""
    result = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result, "w") as new:
        for entry in old.namelist():
            new.writestr(
                entry, change(old.read(entry)) if entry.endswith(name) else old.read(entry)
            )
    return io.BytesIO(result.getvalue())


@pytest.mark.parametrize("protocol", [2, 5])
def test_round_trip(protocol):
    check_contents(torch.load(saved(contents(torch), pickle_protocol=protocol)))


@pytest.mark.parametrize("writer", ["pytorch", "sampan"])
def test_stored_files_still_load(writer):
    check_contents(torch.load(DATA / f"written_by_{writer}.pt"))


def test_pytorch_opens_ours(tmp_path):
    peer = pytest.importorskip("torch")
    torch.save(contents(torch), tmp_path / "a.pt")
    for mmap in (False, True):
        check_contents(peer.load(tmp_path / "a.pt", weights_only=True, mmap=mmap), peer)


def test_one_storage_under_two_dtypes_stays_shared():
    floats = torch.ones(2)
    floats, bits = torch.load(saved([floats, floats.view(torch.int32)[1:]]))
    assert bits.tolist() == [0x3F800000]
    floats.zero_()
    assert bits.tolist() == [0]


def test_loaded_tensors_train_and_saving_does_not_disturb_backward():
    x = torch.load(saved(torch.ones(2, requires_grad=True)))
    y = (x * x).sum()
    saved(x)
    pickle.dumps(x)
    y.backward()
    assert x.grad.tolist() == [2, 2]


def test_map_location():
    def from_gpu():
        return rewritten(
            saved(torch.ones(1)), ".pkl", lambda b: b.replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:0")
        )

    with pytest.raises(RuntimeError, match="map_location"):
        torch.load(from_gpu())
    for place in ("cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, name: storage):
        assert torch.load(from_gpu(), place).tolist() == [1]
    assert torch.load(from_gpu(), "meta").device.type == "meta"


@pytest.mark.parametrize("protocol", [2, 5])
def test_numpy_arrays_of_numbers(tmp_path, protocol):
    grid = np.arange(6000.0).reshape(20, 300)
    arrays = [grid, grid.T, grid[::2, ::7].astype(">i2"), grid[:0], grid[0] > 3, np.array(1j)]
    torch.save([arrays, np.random.get_state()], tmp_path / "a.pt", pickle_protocol=protocol)
    loaded, state = torch.load(tmp_path / "a.pt")
    np.random.set_state(state)
    for array, expected in zip(loaded, arrays, strict=True):
        np.testing.assert_array_equal(array, expected)
        assert array.dtype.name == expected.dtype.name and array.flags.writeable


def test_numpy_pickles_are_checked(tmp_path):
    def load(obj):
        with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(obj, 2))
        return torch.load(tmp_path / "a.pt")

    def reducing(*recipe):
        return type("Forged", (), {"__reduce__": lambda self: recipe})()

    assert repr(load([np.float32(1.5), np.int64(-2)])) == repr([np.float32(1.5), np.int64(-2)])
    make, arguments, (version, _, dtype, order, data) = np.ones(2).__reduce__()
    for bad in (
        np.array([None]),
        np.zeros(1, "i4,i4"),
        reducing(np.ndarray, ((2**40,),)),
        reducing(make, arguments, (version, (2**40,), dtype, order, data)),
        reducing(np.dtype, ("f8",), (3, "<", None, None, None, -1, -1, 63)),
    ):
        with pytest.raises(pickle.UnpicklingError, match="NumPy"):
            load(bad)


@pytest.mark.parametrize(
    "bad", [torch.nn.ReLU(), np.array([None]), len, lambda: 0, Path(), range(2)]
)
def test_what_cannot_be_loaded_is_not_saved(tmp_path, bad):
    path = tmp_path / "a.pt"
    torch.save(np.float32(1.5), path)
    with pytest.raises(pickle.PicklingError, match="cannot store"):
        torch.save({"x": torch.ones(1), "bad": bad}, path)
    assert torch.load(path) == 1.5
    assert list(tmp_path.iterdir()) == [path]


def test_trusted_classes():
    with torch.serialization.safe_globals([argparse.Namespace]):
        file = saved(argparse.Namespace(lr=0.1))
        assert torch.load(file).lr == 0.1
    file.seek(0)
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
        torch.load(file, weights_only=False)


def test_code_in_a_file_does_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        torch.load(rewritten(saved(0), ".pkl", lambda _: pickle.dumps(MakesFolder())))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "description",
    [
        b"ccollections\nCounter\nN}Vmost_common\nNs\x86b.",
        b"cbuiltins\nbytearray\nI99999999999\n\x85R.",
        b"ctorch\nTensor\nI99999999999\n\x85R.",
        b"\x96" + (2**50).to_bytes(8, "little") + b".",
    ],
    ids=["changes a class", "allocates bytes", "allocates a tensor", "claims a length"],
)
def test_allowed_names_cannot_be_misused(description):
    with pytest.raises((pickle.UnpicklingError, RuntimeError)):
        torch.load(rewritten(saved(0), ".pkl", lambda _: description))


def test_sizes_are_checked_against_the_file():
    huge = b"\x8a\x06" + (2**46).to_bytes(6, "little")
    with pytest.raises(RuntimeError, match="has 308 bytes"):
        torch.load(rewritten(saved(torch.ones(77)), ".pkl", lambda b: b.replace(b"KM", huge, 1)))
    with pytest.raises(pickle.UnpicklingError, match="does not fit"):
        torch.load(rewritten(saved(torch.ones(99)[:77]), ".pkl", lambda b: b.replace(b"KM", huge)))
    whole = bytearray(saved(1).getvalue())
    whole[whole.index(b"PK\1\2") + 23] = 0x7F  # the top byte of an entry's stored size
    with pytest.raises(RuntimeError, match="claim more"):
        torch.load(io.BytesIO(whole))


def test_truncation_and_damage_never_give_wrong_values():
    whole = saved({"x": torch.arange(9.0)}).getvalue()
    for i in range(len(whole)):
        with pytest.raises(RuntimeError):
            torch.load(io.BytesIO(whole[:i]))
        try:
            got = torch.load(io.BytesIO(whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :]))
        except RuntimeError:
            continue
        assert got["x"].tolist() == list(range(9))


def test_appended_checkpoints_are_not_mistaken_for_the_first():
    file = io.BytesIO()
    torch.save("first", file)
    torch.save("second", file)
    with pytest.raises(RuntimeError, match="at its end"):
        torch.load(file)
    file.seek(0)
    with pytest.raises(RuntimeError, match="more than one"):
        torch.load(file)


def test_a_save_killed_halfway_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.pt"
    torch.save("old", path)
    program = (
        "import resource, signal, sys, sampan\n"
        "signal.signal(signal.SIGXFSZ, lambda *_: signal.raise_signal(signal.SIGKILL))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
        "sampan.save(sampan.ones(10**6), sys.argv[1])\n"
    )
    result = subprocess.run([sys.executable, "-c", program, path], check=False)
    assert result.returncode == -signal.SIGKILL
    assert torch.load(path) == "old"


def test_saving_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "a.pt", tmp_path / "latest.pt"
    path.touch(0o600)
    link.symlink_to(path)
    torch.save(1, link)
    assert (link.is_symlink(), torch.load(path), path.stat().st_mode & 0o777) == (True, 1, 0o600)


def test_deepcopy_keeps_views_and_gradients():
    original = contents(torch)
    original["leaf"].grad = torch.tensor([5.0])
    twin = copy.deepcopy(original)
    check_contents(twin)
    assert (original["base"][3].item(), twin["leaf"].grad.item()) == (3, 5)
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(original["leaf"] * 2)


def test_pickle_holds_only_the_views_elements():
    view = torch.arange(60_000).to(torch.bfloat16).view(-1, 2, 3)[:2].permute(2, 0, 1)
    data = pickle.dumps(view)
    assert len(data) < 500
    twin = pickle.loads(data)
    assert (twin.dtype, twin.stride(), twin.tolist()) == (view.dtype, view.stride(), view.tolist())
