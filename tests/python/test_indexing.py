import numpy as np
import pytest

import sampan as torch

SHAPE = (4, 3, 5, 2)


def random_index(rng):
    """Integers appear only without arrays: NumPy counts them as arrays then, and PyTorch not."""
    advanced = rng.random() < 0.6
    items, dim, skipped = [], 0, False
    while dim < len(SHAPE) and rng.random() < 0.9:
        size, kind = SHAPE[dim], rng.integers(6)
        if kind == 0:
            items.append(None)
        elif kind == 1 and not skipped:
            skipped = True
            items.append(Ellipsis)
            dim += 1
        elif kind >= 4 and advanced:
            items.append(rng.integers(-size, size, [(2,), (3, 1), (1,)][rng.integers(3)]))
            dim += 1
        elif kind >= 4:
            items.append(int(rng.integers(-size, size)))
            dim += 1
        else:
            start, stop = (rng.choice([None, *range(-6, 7)]) for _ in range(2))
            items.append(slice(start, stop, rng.choice([None, 1, 2, 3])))
            dim += 1
    return (*items, *[slice(None)] * (len(SHAPE) - dim) * skipped)


def as_tensors(index):
    return tuple(torch.tensor(i) if isinstance(i, np.ndarray) else i for i in index)


MASK = np.random.default_rng(0).random(SHAPE) < 0.5
INDICES = [random_index(np.random.default_rng(seed)) for seed in range(300)] + [
    (MASK,),
    (MASK[:, :, 0, 0],),
    (slice(1, None), MASK[0, :, :, 0]),
    (Ellipsis, MASK[0, 0]),
    (np.array([True, False, True, False]), slice(None), np.array([4, 0])),
    (np.zeros(4, bool),),
    (True,),
    (False,),
    ([2, 0], [1, -1]),
    ([],),
    (np.int32(1), np.array(2)),
    (slice(-(10**30), 10**30, 10**30),),
]


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_reading_writing_and_gradients_match_numpy(index):
    array = np.arange(120.0).reshape(SHAPE)
    expected = array[index]
    x = torch.tensor(array).permute(3, 1, 0, 2).contiguous().permute(2, 1, 3, 0).requires_grad_()
    for given in (index, as_tensors(index)):
        assert x[given].shape == expected.shape
        assert x[given].tolist() == expected.tolist()

    # Equal values at repeated positions, so that the order of the writes does not matter.
    weights = np.asarray(np.cos(expected))
    x[index].backward(torch.tensor(weights))
    gradient = np.zeros(SHAPE)
    np.add.at(gradient, index, weights)
    np.testing.assert_allclose(x.grad.numpy(), gradient)

    for value in (weights, -1.5):
        target, wanted = x.detach().clone(), array.copy()
        target[index] = torch.tensor(value) if isinstance(value, np.ndarray) else value
        wanted[index] = value
        assert target.tolist() == wanted.tolist()


def test_basic_indexing_is_a_view_with_an_offset():
    base = torch.arange(10.0)
    part = base[3:9].view(2, 3)[:, 1:]
    assert (part.tolist(), part.storage_offset(), part.stride()) == ([[4, 5], [7, 8]], 4, (3, 1))
    assert base[3:].contiguous().storage_offset() == 3
    part[1] += 100
    assert base[7:].tolist() == [107, 108, 9]


def test_integers_apply_before_index_tensors_are_placed():
    assert torch.zeros(SHAPE)[0, :, [1, 2, 3, 4]].shape == (3, 4, 2)


def test_assignment_converts_and_broadcasts():
    x = torch.zeros(2, 3, dtype=torch.int32)
    x[0] = [1, 2, 3]
    x[1] = torch.tensor([[[7.9]]])
    x[x == 2] = torch.tensor(5.0)
    assert x.tolist() == [[1, 5, 3], [7, 7, 7]]


def test_writes_between_parts_of_one_tensor():
    x = torch.arange(6.0).view(3, 2)
    x[:, 0] = x[:, 1]
    x[1:, 1] += x[:-1, 1]
    x[[2, 1, 0]] = x
    assert x.tolist() == [[5, 8], [3, 4], [1, 1]]
    with pytest.raises(RuntimeError, match="overlap"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(3, 2).mul_(2)


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (3, IndexError, "index 3 is out of bounds for dimension 0 with size 3"),
        (10**40, IndexError, "out of bounds"),
        ([0, -4], IndexError, "-4"),
        ((0, 0, 0), IndexError, "too many indices"),
        ((..., ...), IndexError, "one ellipsis"),
        (slice(None, None, -1), ValueError, "step must be greater than zero"),
        (slice(0.5, None), TypeError, "float"),
        (1.0, IndexError, "not float"),
        ("a", IndexError, "not str"),
        (torch.tensor([0.0]), IndexError, "float32"),
        (torch.tensor([True, False]), IndexError, r"mask of shape \[2\]"),
        (([0, 1], [0, 1, 0]), IndexError, "do not broadcast"),
    ],
)
def test_a_bad_index_raises_and_writes_nothing(index, error, message):
    x = torch.zeros(3, 2)
    with pytest.raises(error, match=message):
        x[index]
    with pytest.raises(error, match=message):
        x[index] = 1
    assert not x.any()
