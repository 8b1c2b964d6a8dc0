"""Reductions, sorting and indexing at sizes where they block and share out their work, and the
gradients that finite differences cannot check."""

import itertools

import numpy as np
import pytest

import sampan as torch

F = torch.nn.functional
SHAPES = [(70001,), (9001, 3), (3, 9001), (300, 1100), (5, 260, 70), (33, 7, 5, 41)]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def positions(below, *shape):
    return np.random.default_rng(1).integers(0, below, shape)


def arrangements(array):
    """The array as a contiguous tensor, a transposed one, and one with gaps."""
    yield torch.from_numpy(array)
    yield torch.from_numpy(np.asfortranarray(array))
    yield torch.from_numpy(np.repeat(array, 2, -1))[..., ::2]


def subsets(rank):
    return [dims for k in range(rank) for dims in itertools.combinations(range(rank), k + 1)]


def gradient(function, values):
    x = torch.tensor(values, requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_choice_of_dimensions(shape):
    array = normal(*shape)
    wide, whole = array.astype(float), (array * 30).astype(np.int16)
    for dims in subsets(len(shape)):
        for x in arrangements(array):
            np.testing.assert_allclose(x.mean(dims).numpy(), wide.mean(dims), atol=1e-6)
            np.testing.assert_allclose(x.var(dims).numpy(), wide.var(dims, ddof=1), 1e-5, 1e-9)
            np.testing.assert_array_equal(x.amax(dims).numpy(), array.max(dims))
            np.testing.assert_array_equal((x > 3).any(dims).numpy(), (array > 3).any(dims))
        for x in arrangements(whole):
            np.testing.assert_array_equal(x.sum(dims).numpy(), whole.sum(dims))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("shape", SHAPES)
def test_along_each_dimension(shape, dtype):
    array = np.round(normal(*shape) * 20).astype(dtype)  # with many ties
    x = torch.from_numpy(array)
    for dim, length in enumerate(shape):
        np.testing.assert_array_equal(x.argmax(dim).numpy(), array.argmax(dim))
        np.testing.assert_array_equal(x.argmin(dim).numpy(), array.argmin(dim))
        np.testing.assert_array_equal(x.cumsum(dim).numpy(), array.cumsum(dim))
        np.testing.assert_array_equal(x.flip(dim).numpy(), np.flip(array, dim))
        order = np.argsort(-array, dim, kind="stable")
        for k in {length, min(length, 3), min(length, 60)}:
            np.testing.assert_array_equal(x.topk(k, dim).indices.numpy(), order.take(range(k), dim))
    np.testing.assert_array_equal((x > 30).nonzero().numpy(), np.argwhere(array > 30))


@pytest.mark.parametrize("length", [1, 7, 8, 9, 64, 77, 5000])
def test_nan_wins_wherever_it_is(length):
    where = np.unique(np.linspace(0, length - 1, 80).astype(int))
    array = normal(len(where), length)
    array[range(len(where)), where] = array[:, -1] = np.nan
    lone = normal(len(where), length)
    lone[range(len(where)), where] = np.nan
    for values, dim in (array, 1), (array.T.copy(), 0), (lone, 1), (lone.T.copy(), 0):
        x = torch.from_numpy(values)
        assert x.amax(dim).isnan().all()
        assert x.amin(dim).isnan().all()
        assert x.argmax(dim).tolist() == x.argmin(dim).tolist() == where.tolist()


def test_long_sums_stay_accurate():
    assert torch.ones(21_000_000).mean().item() == 1
    assert torch.full((6_000_000,), 0.3).sum().item() == pytest.approx(1.8e6, rel=2e-6)
    row = [0.35, 0.6, 0.85]
    assert torch.tensor(row).repeat(3_000_000, 1).mean(0).tolist() == pytest.approx(row, rel=2e-6)
    assert torch.full((1_000_000,), 0.1).cumsum(0)[-1].item() == pytest.approx(1e5, rel=1e-6)
    assert torch.ones(2**14, dtype=torch.bfloat16).sum().item() == 2**14


def test_results_do_not_depend_on_the_thread_count():
    x, index = torch.from_numpy(normal(2100, 300)), torch.from_numpy(positions(50, 2100))

    def compute():
        table = torch.zeros(50, 300)
        return [
            *(f(dims) for f in (x.sum, x.var, x[:, :3].mean) for dims in subsets(2)),
            table.index_add(0, index, x),
            table.index_copy(0, index, x),
            table.scatter_add(0, index[:, None].expand(2100, 300), x),
            table.t().scatter(1, index.expand(300, 2100), x.t()),
        ]

    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            torch.set_num_threads(threads)
            results.append([result.numpy().tobytes() for result in compute()])
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1] == results[2]


def test_repeated_indices_apply_in_order():
    source, index = normal(2100, 300), positions(50, 2100)
    added, written = np.zeros((2, 50, 300), np.float32)
    for at, row in zip(index, source, strict=True):
        added[at] += row
        written[at] = row
    table, rows = torch.zeros(50, 300), torch.from_numpy(index)
    each = rows[:, None].repeat(1, 300)
    for x in arrangements(source):
        np.testing.assert_array_equal(table.index_add(0, rows, x).numpy(), added)
        np.testing.assert_array_equal(table.scatter_add(0, each, x).numpy(), added)
        np.testing.assert_array_equal(table.index_copy(0, rows, x).numpy(), written)
        np.testing.assert_array_equal(table.scatter(0, each, x).numpy(), written)
        np.testing.assert_array_equal(x.index_select(0, rows).numpy(), source[index])
        np.testing.assert_array_equal(x.index_select(1, rows).numpy(), source[:, index])
        np.testing.assert_array_equal(x.gather(0, each).numpy(), source[index])


@pytest.mark.parametrize("method", ["scatter_", "scatter_add_", "index_add_", "index_copy_"])
def test_a_bad_index_leaves_the_target_alone(method):
    x = torch.zeros(3)
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        getattr(x, method)(0, torch.tensor([0, 1, 3]), torch.ones(3))
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "norm", "cumsum", "cumprod"])
def test_gradients_pass_through_a_wider_dtype(name):
    function, values = getattr(torch, name), [3.0, -4.0]
    wide = gradient(lambda x: function(x, dim=0, dtype=torch.float64), values)
    assert wide == pytest.approx(gradient(lambda x: function(x, dim=0), values))


def test_gradients_at_ties():
    assert gradient(torch.max, [3.0, 1.0, 3.0]) == [0.5, 0, 0.5]
    assert gradient(torch.min, [np.nan, 1.0, 3.0]) == [1, 0, 0]
    assert gradient(lambda x: x.max(0).values, [3.0, 1.0, 3.0]) == [1, 0, 0]


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, np.inf, -1])
def test_the_norm_is_flat_at_zero(p):
    assert gradient(lambda x: x.norm(p), [0.0, 0.0]) == [0, 0]


def test_std_is_flat_at_a_constant():
    assert gradient(torch.std, [2.0, 2.0]) == [0, 0]


def test_embedding_gradient_options():
    tokens, weight = torch.tensor([[0, 2], [2, 1]]), [[1.0]] * 4
    assert gradient(lambda w: F.embedding(tokens, w, padding_idx=-3), weight) == [
        [1],
        [0],
        [2],
        [0],
    ]
    scaled = gradient(lambda w: F.embedding(tokens, w, scale_grad_by_freq=True), weight)
    assert scaled == [[1], [1], [1], [0]]


def test_embedding_limits_only_the_rows_that_it_reads():
    weight = torch.tensor([[3.0, -5.0], [0.5, 0.5], [6.0, 8.0]], requires_grad=True)
    rows = F.embedding(torch.tensor([0, 1, 0]), weight, max_norm=2, norm_type=1)
    np.testing.assert_allclose(weight.detach().numpy(), [[0.75, -1.25], [0.5, 0.5], [6, 8]], 1e-6)
    assert rows.tolist() == [weight[i].tolist() for i in (0, 1, 0)]


@pytest.mark.parametrize("n", [49, 3000, 70001])
def test_long_keys_sort_stably_however_they_cluster(n):
    random = np.random.default_rng(n)
    spread = random.integers(-(2**63), 2**63, n)
    for keys in (spread, spread >> random.integers(0, 64, n), random.choice(spread[:7], n)):
        expected = np.argsort(keys, kind="stable")
        np.testing.assert_array_equal(torch.tensor(keys).sort(stable=True).indices, expected)
        np.testing.assert_array_equal(torch.tensor(keys).topk(49, largest=False)[1], expected[:49])
