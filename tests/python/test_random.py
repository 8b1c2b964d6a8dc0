"""The distributions of the random operations, and what their numbers may depend on."""

import itertools

import numpy as np
import pytest
from scipy import stats

import sampan as torch
import sampan.nn.functional as F
from harness import FLOATS, WIDE_FLOATS

N = 100_001
SIGNIFICANCE = 1e-4


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


def assert_frequencies(values, probabilities):
    counts = np.bincount(np.asarray(values, int).ravel(), minlength=len(probabilities))
    expected = np.asarray(probabilities, float) / np.sum(probabilities) * counts.sum()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (torch.rand_like, stats.uniform()),
        (torch.randn_like, stats.norm()),
        (lambda x: x.uniform_(-3, 2), stats.uniform(-3, 5)),
        (lambda x: x.normal_(2, 0.5), stats.norm(2, 0.5)),
        (lambda x: torch.normal(x + 1, x + 3), stats.norm(1, 3)),
        (lambda x: x.exponential_(4), stats.expon(scale=0.25)),
    ],
)
def test_continuous_distribution(draw, law, dtype):
    first, second = (draw(torch.zeros(N, dtype=dtype)).numpy() for _ in range(2))
    assert stats.kstest(first, law.cdf).pvalue > SIGNIFICANCE
    cells = [np.minimum(law.cdf(x) * 8, 7).astype(int) for x in (first, second)]
    for a, b in (cells[0], cells[1]), (cells[0][1::2], cells[0][:-1:2]):
        assert_frequencies(8 * a + b, np.ones(64))


def test_normal_tails():
    beyond = (torch.randn(4_000_000).abs() > 4).sum().item()
    assert stats.binomtest(beyond, 4_000_000, 2 * stats.norm.sf(4)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (0.1, 0.3), (1000, 1008), (-3, -2)])
def test_uniform_stays_inside_its_bounds(dtype, low, high):
    x = torch.empty(N, dtype=dtype).uniform_(low, high).double()
    assert low <= x.min().item() < x.max().item() < high


def test_uniform_between_neighbours_is_the_lower():
    assert set(torch.empty(99).uniform_(2**24, 2**24 + 2).tolist()) == {2**24}
    assert set(torch.empty(99).uniform_(5, 5).tolist()) == {5}


def test_exponential_is_never_zero():
    assert torch.empty(N, dtype=torch.float16).exponential_(1e4).min().item() > 0


def test_integers_are_uniform():
    assert_frequencies(torch.randint(-3, 4, (N,)) + 3, np.ones(7))
    assert_frequencies(torch.empty(N, dtype=torch.uint8).random_(), np.ones(256))
    assert_frequencies(torch.empty(N, dtype=torch.bool).random_(), np.ones(2))
    # Taking a remainder would favour the lowest third of this range by half.
    wide = torch.randint(-(2**62), 2**63 - 1, (N,)).numpy()
    assert_frequencies(wide // 2**62 + 1, np.ones(3))
    assert_frequencies(wide % 8, np.ones(8))
    assert_frequencies(torch.empty(N, dtype=torch.int64).random_() // 2**60, np.ones(8))


def test_permutations_are_uniform():
    orders = {order: i for i, order in enumerate(itertools.permutations(range(4)))}
    assert_frequencies([orders[tuple(torch.randperm(4).tolist())] for _ in range(2400)], [1] * 24)


def test_bernoulli():
    drawn = torch.bernoulli(torch.tensor([0, 0.3, 1]).expand(N, 3))
    assert (drawn[:, 0] == 0).all()
    assert (drawn[:, 2] == 1).all()
    assert_frequencies(drawn[:, 1], [7, 3])
    assert_frequencies(torch.empty(N, dtype=torch.int8).bernoulli_(0.9), [1, 9])


@pytest.mark.parametrize("scale", [1, 3e307, 5e-324])
def test_multinomial(scale):
    weights = np.array([0, 1, 5, 0, 2, 0])
    scaled = torch.tensor(weights * float(scale))
    assert_frequencies(torch.multinomial(scaled, N, True), weights)
    assert_frequencies(torch.multinomial(scaled.expand(N, 6), 1), weights)
    first, second = torch.multinomial(scaled.expand(N, 6), 2).numpy().T
    pairs = np.outer(weights / (8 - weights), weights) * (1 - np.eye(6))
    assert_frequencies(6 * first + second, pairs.ravel())


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_and_its_gradient_share_a_mask(inplace):
    x = torch.ones(N, requires_grad=True)
    y = F.dropout(x * 1, 0.75, inplace=inplace)
    y.sum().backward()
    assert_frequencies(y.detach(), [3, 0, 0, 0, 1])
    assert torch.equal(x.grad, y)


def test_idle_dropout_draws_nothing():
    x = torch.ones(2, 2, 2, 2)
    for dropout, inplace in itertools.product((F.dropout, F.dropout2d), (False, True)):
        assert dropout(x, 0.0, inplace=inplace) is x
        assert dropout(x, 0.5, training=False, inplace=inplace) is x
    assert torch.equal(torch.rand(9), torch.rand(9, generator=torch.Generator().manual_seed(1)))


def test_the_stream_is_philox():
    # The published answer for a zero key and counter.
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    torch.manual_seed(0)
    assert torch.rand(4).tolist() == [(word >> 8) / 2**24 for word in words]


@pytest.mark.parametrize("draw", [torch.rand_like, torch.randn_like, torch.Tensor.random_])
def test_numbers_depend_only_on_the_seed_and_the_index(draw):
    def seeded(x):
        return draw(x, generator=torch.Generator().manual_seed(7)).flatten()

    whole = seeded(torch.empty(300 * 301))
    assert torch.equal(seeded(torch.empty(37)), whole[:37])
    assert torch.equal(seeded(torch.empty(300, 301).t()), whole)
    threads = torch.get_num_threads()
    try:
        for count in 1, 5:
            torch.set_num_threads(count)
            assert torch.equal(seeded(torch.empty(300 * 301)), whole)
    finally:
        torch.set_num_threads(threads)
