"""Checkpoints and safetensors files that are mapped into memory."""

import io
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import sampan as torch
from sampan._as_torch._safetensors import safe_open
from sampan.safetensors import load_file, save_file

FORMATS = {"checkpoint": (torch.save, torch.load), "safetensors": (save_file, load_file)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights"


@pytest.fixture(params=FORMATS)
def functions(request):
    return FORMATS[request.param]


def mappings(path):
    return Path("/proc/self/maps").read_text().count(str(path))


def weights():
    return {
        "large": torch.randn(200, 300),
        "half": torch.randn(100_001).bfloat16(),
        "flags": torch.rand(100_000) > 0.5,
        "small": torch.arange(5),
        "none": torch.empty(0, 3),
    }


def test_large_tensors_are_mapped_for_as_long_as_they_live(functions, path):
    (save, load), saved = functions, weights()
    save(saved, path)
    read = load(path)
    assert mappings(path) == 0
    mapped = load(path, mmap=True)
    assert mappings(path) == 2
    torch.testing.assert_close([read, mapped], [saved, saved], rtol=0, atol=0)
    row = mapped["large"][7]
    del mapped
    assert mappings(path) == 1 and row.equal(saved["large"][7])
    del row
    assert mappings(path) == 0


def test_writes_reach_neither_the_file_nor_a_packed_weight(functions, path):
    (save, load), saved = functions, weights()
    save(saved, path)
    path.chmod(0o444)
    before, x = path.read_bytes(), torch.randn(16, 300)
    weight, other = (load(path, mmap=True)["large"] for _ in range(2))
    for factor in 1, 2, 4:
        expected = x.numpy() @ saved["large"].numpy().T * factor
        for _ in range(3):
            np.testing.assert_allclose(x @ weight.t(), expected, atol=1e-3)
        weight.mul_(2)
    assert path.read_bytes() == before and other.equal(saved["large"])


def test_the_file_can_be_saved_over_and_deleted(functions, path):
    (save, load), saved = functions, weights()
    save(saved, path)
    mapped = load(path, mmap=True)
    save({"half": mapped["half"]}, path)
    assert load(path)["half"].equal(saved["half"])
    path.unlink()
    assert mapped["large"].equal(saved["large"])


def test_a_truncated_file_is_refused(functions, path):
    save, load = functions
    save(weights(), path)
    os.truncate(path, path.stat().st_size - 5000)
    with pytest.raises(RuntimeError):
        load(path, mmap=True)


@pytest.mark.parametrize("shift", range(5))
def test_misaligned_data_is_read(path, shift):
    values = np.arange(20_000, dtype=np.float32)
    entry = {"dtype": "F32", "shape": [values.size], "data_offsets": [0, values.nbytes]}
    header = json.dumps({"x": entry}).encode().ljust(96 + shift)
    path.write_bytes(struct.pack("<Q", len(header)) + header + values.tobytes())
    x = load_file(path, mmap=True)["x"]
    assert (mappings(path), x.data_ptr() % 4) == (shift % 4 == 0, 0)
    np.testing.assert_array_equal(x, values)


def test_a_checkpoints_views_still_share_their_storage(path):
    whole = torch.zeros(300, 300)
    torch.save([whole, whole[1:, ::2]], path)
    whole, part = torch.load(path, mmap=True)
    part.fill_(1)
    assert (mappings(path), whole.sum()) == (1, 299 * 150)
    with pytest.raises(ValueError, match="needs a path"):
        torch.load(io.BytesIO(path.read_bytes()), mmap=True)


def test_safe_open_fetches_only_what_is_asked_for(path):
    save_file(saved := weights(), path)
    with safe_open(path, "pt") as file:
        part = file.get_slice("large")
        assert (part.get_shape(), mappings(path)) == ([200, 300], 0)
        large = file.get_tensor("large").zero_()
        assert mappings(path) == 1 and part[3:5].equal(saved["large"][3:5]) and not large.any()
        with pytest.raises(ValueError, match='no tensor "absent"'):
            file.get_tensor("absent")
        del large
        os.truncate(path, 1000)
        with pytest.raises(RuntimeError, match="became shorter"):
            file.get_tensor("half")
    with pytest.raises(ValueError, match="closed"):
        file.keys()
