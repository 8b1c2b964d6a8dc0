"""Sharing memory with other libraries, and the questions that they ask about dtypes."""

import array
import copy
import gc
import weakref

import numpy as np
import pytest

import sampan as torch
from harness import ALL, COMPLEX


@pytest.mark.parametrize("dtype", [*ALL, *COMPLEX], ids=str)
def test_dlpack_shares_memory_both_ways(dtype):
    x = torch.arange(24).reshape(4, 6).to(dtype)[1:, ::2].T
    routes = [x, torch.utils.dlpack.to_dlpack(x)]
    if dtype != torch.bfloat16:
        routes.append(np.from_dlpack(x))
        assert routes[-1].dtype == x.numpy().dtype and routes[-1].tolist() == x.tolist()
    for y in map(torch.from_dlpack, routes):
        assert (y.dtype, y.stride(), y.data_ptr()) == (dtype, x.stride(), x.data_ptr())
        assert y.equal(x)


def test_dlpack_keeps_the_owner_alive_and_then_releases_it():
    source = np.arange(3.0)
    owner, x = weakref.ref(source), torch.from_dlpack(source)
    unused = x.__dlpack__(max_version=(1, 0))
    assert "dltensor_versioned" in repr(unused) and "versioned" not in repr(x.__dlpack__())
    del source, x
    assert owner() is not None
    del unused
    gc.collect()
    assert owner() is None


def test_dlpack_copies_what_it_cannot_share():
    source = np.arange(6.0).reshape(2, 3)
    for awkward in (source[::-1, ::-2], np.broadcast_to(source, (2, 2, 3))):
        x = torch.from_dlpack(awkward)
        assert x.tolist() == awkward.tolist() and not np.shares_memory(x.numpy(), source)
        with pytest.raises(ValueError, match="copy is False"):
            torch.from_dlpack(awkward, copy=False)
    assert torch.from_dlpack(source, copy=True).data_ptr() != source.ctypes.data
    assert not np.shares_memory(np.from_dlpack(x, copy=True), x.numpy())
    assert torch.from_dlpack(np.zeros((0, 2))).shape == (0, 2)
    assert torch.from_dlpack(np.array(2.5)).item() == 2.5


def test_writes_through_dlpack_reach_a_packed_weight():
    x, weight = torch.ones(64, 64), torch.ones(64, 64)
    shared = np.from_dlpack(weight)
    for value in range(4):
        shared[:] = value
        assert torch.nn.functional.linear(x, weight)[0, 0] == 64 * value


def test_dlpack_refusals():
    z = torch.tensor([1j])
    for x in (z.conj(), z.conj().imag, torch.ones(1, requires_grad=True), z.to("meta")):
        with pytest.raises(BufferError):
            np.from_dlpack(x)
    capsule = torch.to_dlpack(z)
    torch.from_dlpack(capsule)
    for spent in (capsule, None, [1]):
        with pytest.raises(RuntimeError, match="capsule"):
            torch.from_dlpack(spent)


def test_numpy_takes_tensors():
    x = torch.tensor([1.0, 4.0])
    assert np.shares_memory(np.asarray(x), x.numpy())
    assert np.sqrt(x).equal(torch.tensor([1.0, 2.0]))
    assert isinstance(np.ones(2) * x, torch.Tensor)
    assert np.stack([x, x]).shape == (2, 2)


def test_frombuffer():
    numbers = array.array("i", [1, 2, 3])
    torch.frombuffer(numbers, dtype=torch.int32, offset=4, count=1).fill_(9)
    assert numbers.tolist() == [1, 9, 3]
    for odd in (b"\0" + numbers.tobytes(), bytearray(b"\0" + numbers.tobytes())):
        assert torch.frombuffer(odd, dtype=torch.int32, offset=1).tolist() == [1, 9, 3]
    for options in ({"offset": 1}, {"count": 4}, {"offset": -4}, {"offset": 16}):
        with pytest.raises(ValueError, match="12 bytes"):
            torch.frombuffer(numbers, dtype=torch.int32, **options)


def test_asarray():
    source = np.arange(3.0)
    assert torch.asarray(source, copy=False).data_ptr() == source.ctypes.data
    assert torch.asarray(source, copy=True).data_ptr() != source.ctypes.data
    assert torch.asarray([1, 2], dtype=torch.float64, requires_grad=True).requires_grad
    assert torch.asarray(b"\1\2", dtype=torch.uint8).tolist() == [1, 2]
    for obj, dtype in (([1], None), (source, torch.int8), (source[::-1], None)):
        with pytest.raises(ValueError, match="copy is False"):
            torch.asarray(obj, dtype=dtype, copy=False)


def test_dtype_questions():
    operands = [torch.ones(s, dtype=d) for s in ((), (1,)) for d in (*ALL, *COMPLEX)]
    for a in operands:
        for b in (*operands, True, 2, 2.5, 1j):
            assert torch.result_type(a, b) == (a * b).dtype
    assert torch.can_cast(torch.float64, torch.float16) and torch.can_cast(torch.bool, torch.int8)
    assert not torch.can_cast(torch.float16, torch.int64)
    with pytest.raises(TypeError, match=r"result_type.*str"):
        torch.result_type("a", 1)
    assert torch.broadcast_shapes((2, 1), 3, ()) == torch.Size([2, 3])


def test_tensor_reads_whatever_speaks_dlpack():
    source = np.arange(3)

    class Foreign:
        def __dlpack__(self, **options):
            return source.__dlpack__(**options)

    shared, copied = torch.as_tensor(Foreign()), torch.tensor(Foreign())
    source[0] = 7
    assert (shared.tolist(), copied.tolist()) == ([7, 1, 2], [0, 1, 2])


def test_a_shallow_copy_shares_memory():
    weight = torch.nn.Parameter(torch.zeros(2))
    weight.tag = "a"
    twin = copy.copy(weight)
    twin.data += 1
    assert (type(twin), twin.tag, twin.requires_grad) == (torch.nn.Parameter, "a", True)
    assert twin is not weight and weight.tolist() == [1, 1]


def test_a_subclass_is_told_that_it_cannot_intercept_operations():
    with pytest.warns(UserWarning, match="never calls Logged.__torch_function__"):
        type("Logged", (torch.Tensor,), {"__torch_function__": classmethod(lambda *args: None)})
