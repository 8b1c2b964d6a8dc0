"""An input is a whole zip archive, or a pickle that gets one around it with the right checksums."""

import collections
import functools
import io
import pickle
import zipfile

import numpy as np

import sampan as torch
from fuzz_targets import refusals
from sampan.serialization import _reader  # noqa: F401  (while the fuzzer is instrumenting imports)


def _saved(value, protocol=2):
    file = io.BytesIO()
    torch.save(value, file, pickle_protocol=protocol)
    return file.getvalue()


def _entries(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def _storage():
    return torch.arange(12.0)


@functools.cache
def _other_entries():
    entries = _entries(_saved(_storage()))
    del entries["archive/data.pkl"]
    return entries


def archived(description):
    """A checkpoint with this pickle, whose storage "0" has twelve floats."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {"archive/data.pkl": description, **_other_entries()}.items():
            archive.writestr(name, content)
    return file.getvalue()


def seeds():
    x = _storage()
    named = x[2:5]
    named.note = {"a": 1}
    values = [
        x.view(3, 4).T[1:],
        x[:1].expand(5, 7),
        x.view(torch.complex64).conj(),
        x.view(torch.bool),
        [x, x.view(torch.bits16), torch.empty(2, 3, device="meta")],
        collections.OrderedDict(weight=torch.nn.Parameter(x), named=named),
        (x.shape, x.device, x.dtype, 1j, b"ab", bytearray(2), 2**70, None, True),
        [np.ones((2, 3), ">i2").T, np.array(1j)],
        [{1, (2, 3)}, frozenset({4.5}), collections.Counter("aab"), {(1, 2): "x"}],
    ]
    for value in values:
        yield _saved(value)
        for protocol in 2, 5:
            yield _entries(_saved(value, protocol))["archive/data.pkl"]


def _read_tensors(value):
    pending, seen = [value], set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, torch.Tensor) and value.numel() < 4096:
            value.clone()


def check(data, folder):
    (folder / "checkpoint").write_bytes(data if data.startswith(b"PK") else archived(data))
    with refusals(RuntimeError, pickle.UnpicklingError):
        _read_tensors(torch.load(folder / "checkpoint", "cpu", mmap=len(data) % 2 == 0))
        return True
    return False
