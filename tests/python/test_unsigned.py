"""uint16, uint32 and uint64, which hold values and take no arithmetic."""

import copy
import io
import operator
import pickle

import numpy as np
import pytest

import sampan as torch

pytestmark = pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])


@pytest.fixture
def array(name):
    top = np.iinfo(name).max
    return np.array([[0, 1, top], [top // 2, top // 2 + 1, 7]], name)


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_values_cross_to_python_and_numpy(array, name):
    dtype, tensor = getattr(torch, name), torch.from_numpy(array)
    assert tensor.tolist() == array.tolist()
    assert tensor[0, 2].item() == int(tensor[0, 2]) == torch.iinfo(dtype).max == array.max()
    assert f"{array.max()}" in repr(tensor)
    assert np.shares_memory(np.from_dlpack(torch.from_dlpack(array)), array)
    for data in array.tolist(), list(array), array:
        same(torch.tensor(data, dtype=dtype), array)
    same(torch.tensor(list(array), dtype=torch.float64), array.astype(float))
    same(torch.full((2,), 40_000, dtype=dtype), np.full(2, 40_000, name))
    same(torch.empty(2, dtype=dtype).fill_(40_000.0), np.full(2, 40_000, name))
    same(torch.arange(3, dtype=dtype), np.arange(3, dtype=name))
    assert torch.randint(65_535, 65_536, (), dtype=dtype).item() == 65_535
    with pytest.raises((RuntimeError, OverflowError)):
        torch.tensor([int(array.max()) + 1], dtype=dtype)


@pytest.mark.parametrize("other", ["bool", "int8", "int64", "float64", "complex128", "uint32"])
def test_conversion(array, name, other):
    converted = torch.from_numpy(array).T.to(getattr(torch, other))
    same(converted, array.T.astype(other))
    assert converted.stride() == (1, 3)
    values = array[1].astype(other)
    back = torch.zeros(3, dtype=getattr(torch, name)).copy_(torch.from_numpy(values))
    same(back, (values.real if other == "complex128" else values).astype(name))


def test_elements_move_and_match(array):
    x = torch.from_numpy(array.copy())
    same(x[[1, 0, 1]], array[[1, 0, 1]])
    same(x[x != 7], array[array != 7])
    same(x.gather(1, torch.tensor([[2], [1]])), array[[[0], [1]], [[2], [1]]])
    same(torch.cat([x, x.flip(0)]), np.concatenate([array, array[::-1]]))
    same(torch.where(x == 1, 40_000, x), np.where(array == 1, 40_000, array))
    same(x == torch.tensor(-1), np.zeros((2, 3), bool))
    same(x == 1.5, np.zeros((2, 3), bool))
    same(x * torch.ones(3, dtype=torch.float64), array.astype(float))
    x[[0], [1]] = array[[0], [1]] = 50_000
    x[x == 7] = array[array == 7] = 60_000
    same(x, array)
    same(torch.compile(lambda t: t[[1]].long() // 2)(x), array[[1]].astype("int64") // 2)


def test_files(array, tmp_path):
    x = torch.from_numpy(array)
    torch.save(x, file := io.BytesIO())
    torch.safetensors.save_file({"x": x}, path := tmp_path / "x.safetensors")
    same(torch.load(io.BytesIO(file.getvalue())), array)
    same(torch.safetensors.load_file(path)["x"], array)
    same(copy.deepcopy(pickle.loads(pickle.dumps(x))), array)
    assert f'"U{8 * array.itemsize}"'.encode() in path.read_bytes()


def test_arithmetic_is_refused(array, name):
    x = torch.from_numpy(array)
    attempts = [operator.neg, torch.max, torch.sort, lambda t: t + 1, lambda t: t < t]
    for attempt in [*attempts, lambda t: t @ t.T, lambda t: t.mul_(2), lambda t: t + t.long()]:
        with pytest.raises(RuntimeError, match=name):
            attempt(x)
