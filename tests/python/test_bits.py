"""The dtypes that only hold bits."""

import copy
import io
import operator
import pickle

import pytest

import sampan as torch

DTYPES = [torch.bits1x8, torch.bits2x4, torch.bits4x2, torch.bits8, torch.bits16]
pytestmark = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def name_of(dtype):
    return str(dtype).split(".")[-1]


def twin(dtype):
    """Integers of the same size."""
    return torch.arange(12, dtype=torch.int16 if dtype == torch.bits16 else torch.uint8).view(3, 4)


def test_sizes_and_views_as_other_dtypes(dtype):
    assert torch.empty(2, dtype=dtype).element_size() == (2 if dtype == torch.bits16 else 1)
    assert not torch.zeros(2, 4, dtype=dtype).view(torch.int32).any()
    held = torch.tensor([1, 2, 3, 4], dtype=torch.uint8).view(dtype)
    assert held.shape == (4 // dtype.itemsize,)
    assert held.view(torch.int16).tolist() == [513, 1027]
    for misfit in held[:1], torch.zeros(4, 4, dtype=dtype).T:
        with pytest.raises(RuntimeError, match="view"):
            misfit.view(torch.int32)


def reloaded(tensor):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "move",
    [
        lambda t: t[1:, ::2],
        lambda t: t.T.reshape(2, 6),
        lambda t: t.T.contiguous(),
        lambda t: t.clone().to("cpu").to(t.dtype),
        lambda t: torch.cat([t, t[:1]]),
        lambda t: torch.zeros_like(t).copy_(t[0]),
        lambda t: reloaded(t.T),
        lambda t: pickle.loads(pickle.dumps(t)),
        copy.deepcopy,
    ],
)
def test_elements_move_as_integers_do(dtype, move):
    integers = twin(dtype)
    moved = move(integers.view(dtype))
    assert moved.dtype == dtype
    assert moved.view(integers.dtype).equal(move(integers))


def test_repr_and_meta(dtype):
    held = torch.zeros(2, 3, dtype=dtype)
    assert "(2, 3)" in repr(held)
    assert name_of(dtype) in repr(held)
    assert held.to("meta").dtype == dtype


REFUSED = {
    "add": lambda t: t + t,
    "mul": lambda t: t.mul_(2),
    "neg": operator.neg,
    "eq": lambda t: t == t,
    "lt": lambda t: t < 1,
    "eq.whole": lambda t: t.equal(t),
    "bitwise_and": lambda t: t & t,
    "bitwise_not": operator.invert,
    "sum": torch.sum,
    "max": torch.max,
    "any": torch.any,
    "matmul": lambda t: t @ t.T,
    "ones": lambda t: torch.ones(2, dtype=t.dtype),
    "full": lambda t: torch.full((2,), 3, dtype=t.dtype),
    "fill_": lambda t: t.fill_(1),
    "arange": lambda t: torch.arange(2, dtype=t.dtype),
    "eye": lambda t: torch.eye(2, dtype=t.dtype),
    "tensor": lambda t: torch.tensor([1], dtype=t.dtype),
    "rand": lambda t: torch.rand(2, dtype=t.dtype),
    "randint": lambda t: torch.randint(2, (2,), dtype=t.dtype),
    "random_": lambda t: t.random_(),
    "normal_": lambda t: t.normal_(),
    "to": lambda t: t.to(torch.uint8),
    "to.from": lambda t: torch.zeros(2).to(t.dtype),
    "to.bits": lambda t: t.to(DTYPES[DTYPES.index(t.dtype) - 1]),
    "copy_": lambda t: t.copy_(twin(t.dtype)),
    "cat": lambda t: torch.cat([t, twin(t.dtype)]),
    "promote": lambda t: torch.promote_types(t.dtype, torch.uint8),
    "item": lambda t: t[0, 0].item(),
    "to.list": lambda t: t.tolist(),
    "numpy": lambda t: t.numpy(),
    "iinfo": lambda t: torch.iinfo(t.dtype),
    "requires_grad": lambda t: t.requires_grad_(),
}


def test_everything_else_raises_with_the_operation_and_the_dtype(dtype):
    messages = {}
    for name, attempt in REFUSED.items():
        try:
            messages[name] = f"no error: {attempt(twin(dtype).view(dtype))}"[:9]
        except (RuntimeError, TypeError) as error:
            if name.split(".")[0] not in str(error) or name_of(dtype) not in str(error):
                messages[name] = str(error)
    assert messages == {}
