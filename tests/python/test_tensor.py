import copy
import gc
import operator
import pickle

import numpy as np
import pytest

import sampan as torch

NUMPY_DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (True, torch.bool, ()),
        ([[1, True]], torch.int64, (1, 2)),
        ((1, 2.5), torch.float32, (2,)),
        ([[], []], torch.float32, (2, 0)),
        (range(3), torch.int64, (3,)),
        (np.float64(1), torch.float64, ()),
        ([np.int16(1), np.int16(2)], torch.int16, (2,)),
        ([np.ones(2, np.float16)] * 3, torch.float16, (3, 2)),
        (np.arange(6).reshape(2, 3)[:, ::-1], torch.int64, (2, 3)),
        ([torch.tensor(1), torch.tensor(2.0)], torch.float32, (2,)),
    ],
)
def test_tensor_infers_dtype_and_shape(data, dtype, shape):
    made = torch.tensor(data)
    assert (made.dtype, made.shape) == (dtype, shape)
    assert made.tolist() == np.array(data).tolist()


def test_tensor_refuses_what_it_cannot_hold():
    endless = []
    endless.append(endless)
    for data, error in [
        ([[1, 2], [3]], ValueError),
        ([1, [2]], ValueError),
        ([[1], 2], ValueError),
        ([[], 1], ValueError),
        (endless, ValueError),
        ("12", TypeError),
        (None, TypeError),
        ({1: 2}, TypeError),
        (np.array(["a"]), TypeError),
        (np.zeros(1, ">f4"), TypeError),
        (2**63, RuntimeError),
    ]:
        with pytest.raises(error, match="tensor"):
            torch.tensor(data)
    with pytest.raises(RuntimeError, match="300 cannot be converted to uint8"):
        torch.tensor([300], dtype=torch.uint8)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_numpy_shares_memory_both_ways(name):
    array = np.zeros((3, 4), name)[1:, ::2]
    tensor = torch.from_numpy(array)
    assert (tensor.dtype, tensor.stride()) == (getattr(torch, name), (4, 2))
    tensor[0, 1] = 1
    back = tensor.t().numpy()
    assert array[0, 1] == back[1, 0] == 1
    assert back.dtype == array.dtype
    assert np.shares_memory(back, array)
    assert np.shares_memory(np.asarray(torch.as_tensor(array)), array)
    assert not np.shares_memory(torch.tensor(array).numpy(), array)


def test_shared_memory_outlives_its_first_owner():
    array = (torch.ones(10_000) * 3).numpy()
    tensor = torch.from_numpy(np.full(10_000, 4.0))
    gc.collect()
    _reuse = [torch.zeros(10_000), np.zeros(10_000)]
    assert (array.sum(), tensor.sum().item()) == (30_000, 40_000)


def test_arrays_that_cannot_be_shared():
    with pytest.raises(ValueError, match="negative"):
        torch.from_numpy(np.arange(3)[::-1])
    frozen = np.frombuffer(bytes(4), np.uint8)
    torch.from_numpy(frozen).add_(1)
    assert not frozen.any()
    with pytest.raises(TypeError, match="bfloat16"):
        torch.ones(1).bfloat16().numpy()


def test_half_types_round_to_nearest_even():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(every[np.isfinite(every)]).astype(np.float64)
    values = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, [65519.9, 65520, np.inf]])
    with np.errstate(over="ignore"):
        assert (
            torch.tensor(values.tolist(), dtype=torch.half).tolist()
            == values.astype(np.float16).tolist()
        )
    assert torch.tensor([257.0, 259.0, 1e39], dtype=torch.bfloat16).tolist() == [256, 260, np.inf]


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        (torch.ones(1, dtype=torch.uint8), torch.ones(1, dtype=torch.int8), torch.int16),
        (torch.ones(1, dtype=torch.half), torch.ones(1, dtype=torch.bfloat16), torch.float32),
        (torch.ones(1, dtype=torch.int64), torch.ones(1, dtype=torch.half), torch.half),
        (torch.ones(1, dtype=torch.int8), 5, torch.int8),
        (torch.ones(1, dtype=torch.int8), 0.5, torch.float32),
        (torch.ones(1, dtype=torch.bool), 5, torch.int64),
        (torch.ones(1, dtype=torch.half), torch.ones((), dtype=torch.double), torch.half),
        (torch.ones(1, dtype=torch.int32), torch.ones((), dtype=torch.double), torch.double),
        (torch.ones((), dtype=torch.half), 0.5, torch.half),
        (torch.ones(1), np.float64(2), torch.float32),
    ],
)
def test_promotion(left, right, dtype):
    assert (left * right).dtype == (right * left).dtype == dtype


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "le",
        "eq",
        "ne",
        "gt",
        "ge",
    ],
)
def test_operators_match_numpy(name):
    apply = getattr(operator, name)
    a, b = np.array([7, 2, 3]), np.array([2, 2, 5])
    x, y = torch.tensor(a), torch.tensor(b)
    for ours, theirs in [((x, y), (a, b)), ((x, 3), (a, 3)), ((3, y), (3, b)), ((a, y), (a, b))]:
        result = apply(*ours)
        assert isinstance(result, torch.Tensor)
        np.testing.assert_allclose(result.numpy(), apply(*theirs), rtol=1e-7)
    if name != "truediv" and (update := getattr(operator, "i" + name.rstrip("_"), None)):
        assert update(x, y) is x
        assert x.tolist() == apply(a, b).tolist()


def test_python_protocols():
    x = torch.tensor([[1, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x], 4 in x, 5 in x) == (2, x.tolist(), True, False)
    assert (int(x[1, 0]), float(x[0, 1]), "ab"[x[0, 0]], f"{x[1, 1]:03d}") == (3, 2.0, "b", "004")
    assert {x: 1}[x] == 1
    assert (x == None) is False  # noqa: E711
    assert x.shape[1:] + (3,) == torch.Size([2, 3])  # noqa: RUF005
    assert x.shape[:].numel() == 4
    with pytest.raises(RuntimeError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError):
        len(x[0, 0])
    with pytest.raises(TypeError):
        x + "1"


def test_arguments_are_parsed_as_pytorchs_are():
    x = torch.zeros(2, 3)
    assert x.view(3, 2).shape == x.view([3, 2]).shape == x.view(size=(np.int64(3), -1)).shape
    assert torch.ones(torch.tensor(2), 3).sum(axis=1, keepdims=True).shape == (2, 1)
    assert torch.max(x, torch.tensor(1)).tolist() == [[1.0] * 3] * 2
    assert x.max(1).indices.tolist() == [0, 0]
    assert x.to("cpu", torch.int8).dtype == torch.int8
    assert x.to(x) is x.to("cpu") is x.float() is x.contiguous() is x
    for call, message in [
        (lambda: x.exp(1), "takes 0 positional"),
        (lambda: x.sum(dims=1), "unexpected keyword argument 'dims'"),
        (lambda: x.sum(1, dim=1), "multiple values"),
        (lambda: x.transpose(0), "missing the argument 'dim1'"),
        (lambda: x.view(2, 1.5), "float"),
        (lambda: torch.cat([x, 1]), "list with int in it"),
        (lambda: x.max("a"), "invalid combination"),
        (lambda: torch.full((1,), x[0, 0].requires_grad_()), "must be a number"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.zeros(2**40, 2**40), RuntimeError, "zeros: .*overflows"),
        (lambda: torch.empty(2**62), RuntimeError, "overflows"),
        (lambda: torch.empty(2**55), torch.OutOfMemoryError, "empty: "),
        (lambda: torch.ones(2, -1), RuntimeError, "negative"),
        (lambda: torch.ones([1] * 65), RuntimeError, "at most 64"),
        (lambda: torch.ones(1).expand(2**40, 2**40), RuntimeError, "overflows"),
        (lambda: torch.ones(4).as_strided((3,), (2,)), RuntimeError, "storage has 16"),
        (lambda: torch.ones(1, device="cuda"), RuntimeError, "not available"),
        (lambda: torch.ones(1).cuda(), RuntimeError, "not available"),
        (lambda: torch.device("gpu"), RuntimeError, "'gpu'"),
        (lambda: torch.ones(2) + torch.ones(2, device="meta"), RuntimeError, "one device"),
        (lambda: torch.ones(2, device="meta").cpu(), NotImplementedError, "no values"),
    ],
)
def test_impossible_tensors_raise(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("name", NUMPY_DTYPES[1:])
def test_limits_match_numpy(name):
    info, fields = ("finfo", "min max eps tiny") if "float" in name else ("iinfo", "min max")
    ours, theirs = getattr(torch, info)(getattr(torch, name)), getattr(np, info)(name)
    for field in ["bits", *fields.split()]:
        assert getattr(ours, field) == getattr(theirs, field)


def test_small_objects_copy_and_pickle():
    generator = torch.Generator().manual_seed(3)
    values = [torch.half, torch.device("cuda", 1), torch.Size([2]), torch.relu, torch.Tensor.add]
    for clone in (copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))):
        assert clone(values) == values
        assert clone(torch.ones(1).max(0)).values.item() == 1
        assert torch.rand(3, generator=clone(generator)).equal(torch.rand(3, generator=generator))


def test_operations_are_documented():
    assert torch.cumsum.__doc__.startswith("cumsum(input, dim, *, dtype=None)\n\n")
    assert torch.ones(1).add_.__name__ == "add_"


def test_a_numpy_integer_is_a_size():
    assert torch.Tensor(np.int64(3)).shape == (3,)


def test_out_stands_in_for_a_missing_dtype():
    def out(dtype=torch.float64):
        return torch.empty(0, dtype=dtype)

    assert torch.arange(0, 0.25, 0.1, out=out()).tolist() == [0, 0.1, 0.2]
    assert torch.full((1,), 0.1, out=out()).item() == 0.1
    assert torch.zeros(2, out=out(torch.int64)).tolist() == [0, 0]
    assert torch.sum(torch.tensor([2.0**30, 1]), 0, out=out()).item() == 2**30 + 1


def test_a_gradient_can_be_deleted():
    x = torch.ones(2, requires_grad=True)
    x.sum().backward()
    del x.grad
    assert x.grad is None


def test_sizes_limits_and_named_results_print_as_pytorchs():
    assert repr(2 * torch.Size([3])) == repr(torch.Size([3]) * 2) == "sampan.Size([3, 3])"
    assert repr(torch.finfo(float)) == (
        "finfo(resolution=1e-15, min=-1.79769e+308, max=1.79769e+308, eps=2.22045e-16, "
        "smallest_normal=2.22507e-308, tiny=2.22507e-308, dtype=float64)"
    )
    assert repr(torch.tensor([1, 3]).max(0)) == (
        "sampan.return_types.max(\nvalues=tensor(3),\nindices=tensor(1))"
    )


def test_einsum_takes_lists_of_subscripts():
    a, b = np.arange(24.0).reshape(2, 3, 4), np.arange(8.0).reshape(4, 2)
    for call in [(a, [..., 30], b, [30, 1], [1, ...]), (a, [2, 1, 0]), (a, [0, 1, 2], [])]:
        given = [torch.tensor(item) if isinstance(item, np.ndarray) else item for item in call]
        np.testing.assert_array_equal(torch.einsum(*given).numpy(), np.einsum(*call))
    with pytest.raises(ValueError, match="0 to 51"):
        torch.einsum(torch.ones(2), [52])
