"""What the operation table's small samples cannot show: whole ranges, tiles and high orders."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import sampan as torch
import sampan.nn.functional as F
from harness import ALL, WIDE_FLOATS
from harness.dtypes import numpy_dtype, rounded, spacing, to_numpy


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def erfc(x):
    return mp.erfc(max(min(x, 100), -100))


# The exact function, the most units in the last place that it may be off, and its domain's start.
ELEMENTARY = {
    "exp": (mp.exp, 1.5, -np.inf),
    "expm1": (mp.expm1, 2, -np.inf),
    "log": (mp.log, 1, 0),
    "log1p": (mp.log1p, 2, -1),
    "sin": (mp.sin, 2, -np.inf),
    "cos": (mp.cos, 2, -np.inf),
    "tanh": (mp.tanh, 2.5, -np.inf),
    "sigmoid": (sigmoid, 2.5, -np.inf),
    "erf": (mp.erf, 1.5, -np.inf),
    "erfc": (erfc, 4, -np.inf),
}


def arguments(dtype):
    """Every scale of the dtype, with the most where the functions are interesting."""
    rng = np.random.default_rng(0)
    held = numpy_dtype(dtype)
    underflow = 104 if dtype == torch.float32 else 745
    spans = [rng.uniform(-end, end, 250) for end in (1, 4, 30, underflow, 1e6)]
    any_bits = np.frombuffer(rng.bytes(250 * held.itemsize), held)
    near_roots = rng.integers(1, 10**5, 100) * (np.pi / 2)
    return rounded(np.concatenate([*spans, any_bits[np.isfinite(any_bits)], near_roots]), dtype)


@pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)
@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions_hold_over_the_whole_range(name, dtype):
    exact, ulps, start = ELEMENTARY[name]
    x = arguments(dtype)
    x = x[x > start]
    results = getattr(torch, name)(torch.tensor(x, dtype=dtype)).tolist()
    with mp.workdps(30):
        for argument, result in zip(x.tolist(), results, strict=True):
            wanted = exact(mp.mpf(argument))
            if wanted > torch.finfo(dtype).max:
                assert result == np.inf, argument
            else:
                assert abs(result - wanted) <= ulps * mp.mpf(spacing(float(wanted), dtype)), (
                    argument
                )


def gelu_tanh(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


SMOOTH = {
    "sigmoid": (torch.sigmoid, sigmoid),
    "tanh": (torch.tanh, mp.tanh),
    "silu": (F.silu, lambda x: x * sigmoid(x)),
    "gelu": (F.gelu, lambda x: x * mp.ncdf(x)),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), gelu_tanh),
    "softplus": (lambda x: F.softplus(x, 2, 1000), lambda x: mp.log1p(mp.exp(2 * x)) / 2),
    "logsigmoid": (F.logsigmoid, lambda x: mp.log(sigmoid(x))),
    "elu": (F.elu, lambda x: x if x > 0 else mp.expm1(x)),
    "mish": (F.mish, lambda x: x * mp.tanh(mp.log1p(mp.exp(x)))),
}


def derivatives(function, points, dtype, count):
    """The first `count` derivatives, by order and then by point."""
    x = torch.tensor(points, dtype=dtype, requires_grad=True)
    y, rows = function(x), []
    for _ in range(count):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        rows.append(y.tolist())
    return np.array(rows)


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_of_high_order(name):
    function, exact = SMOOTH[name]
    points = [-7, -2.5, -0.75, -(2.0**-10), 0.25, 1, 3, 9]
    with mp.workdps(40):
        wanted = np.array([list(mp.diffs(exact, mp.mpf(x), 6))[1:] for x in points], float).T
    size = np.abs(wanted).max(axis=1, keepdims=True)
    for dtype in WIDE_FLOATS:
        error = np.abs(derivatives(function, points, dtype, 6) - wanted)
        assert (error <= 64 * torch.finfo(dtype).eps * size).all()


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_stay_finite(name):
    points = [sign * size for sign in (-1, 1) for size in (20, 89, 110, 1e4, 1e20, 3e38)]
    assert np.isfinite(derivatives(SMOOTH[name][0], points, torch.float32, 4)).all()


@pytest.mark.parametrize(
    ("name", "x"), [("sigmoid", 40), ("tanh", 20), ("silu", -60), ("gelu", -9)]
)
def test_derivatives_keep_their_tails(name, x):
    function, exact = SMOOTH[name]
    with mp.workdps(60):
        wanted = np.array(list(mp.diffs(exact, mp.mpf(x), 4))[1:], float)
    np.testing.assert_allclose(derivatives(function, [x], torch.float32, 4)[:, 0], wanted, 2e-6)


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_saturating_functions_do_without_an_overwritten_input(name):
    function = SMOOTH[name][0]

    def overwriting(x):
        copy = x.clone()
        result = function(copy)
        copy.zero_()
        return result

    both = [derivatives(f, [-1.5, 0.5], torch.float64, 3) for f in (function, overwriting)]
    np.testing.assert_allclose(*both, rtol=1e-13)


def test_gradients_at_corners():
    def slopes(function, *points):
        return derivatives(function, points, torch.float32, 1)[0].tolist()

    assert slopes(torch.relu, -1, 0, 1, np.inf) == [0, 0, 1, 1]
    assert slopes(F.relu6, 0, 3, 6) == [0, 1, 0]
    assert slopes(F.hardswish, -3, 0, 3) == [0, 0.5, 1]
    assert slopes(lambda x: torch.relu(x) * np.inf, -1) == [0]


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_a_number_is_compared_as_the_tensor_holds_it(dtype):
    number = 0.1 if dtype.is_floating_point else 1
    assert (torch.full((3,), number, dtype=dtype) == number).all()


def random_view(rng, shape, dtype):
    """A tensor that broadcasts to shape, with its dimensions in any order and perhaps gaps."""
    shape = [1 if rng.random() < 0.2 else size for size in shape]
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    steps = [2 if rng.random() < 0.15 else 1 for _ in shape]
    values = rng.integers(0, 11, [shape[d] * steps[d] for d in order])
    base = torch.tensor(values).to(dtype).permute(np.argsort(order).tolist())
    return base[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize(
    "shape", [(70001,), (9001, 3), (3, 9001), (301, 130), (67, 1100), (5, 37, 9, 33)], ids=str
)
def test_layouts_that_span_tiles_and_threads(shape):
    rng = np.random.default_rng(len(shape) + shape[0])
    for _ in range(40):
        dtypes = [ALL[i] for i in rng.integers(0, len(ALL) if rng.random() < 0.5 else 1, 3)]
        a, b, target = (random_view(rng, shape, dtype) for dtype in dtypes)
        x, y = to_numpy(a), to_numpy(b)
        assert np.array_equal(to_numpy(a * b), x * y)
        assert np.array_equal(to_numpy(torch.where(a < b, a, b)), np.minimum(x, y))
        if target.shape == shape:
            target.copy_(a)
            wanted = np.broadcast_to(rounded(x, target.dtype), shape)
            assert np.array_equal(to_numpy(target), wanted)
            if target.dtype.is_floating_point:
                assert np.array_equal(to_numpy(target.sub_(b.float())), wanted - y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_round_every_tie_to_even(dtype):
    magnitudes = np.arange(0x7C00 if dtype == torch.float16 else 0x7F80, dtype=np.uint32)
    if dtype == torch.float16:
        exact = magnitudes.astype(np.uint16).view(np.float16).astype(np.float32)
    else:
        exact = (magnitudes << 16).view(np.float32)
    ties = exact[:-1] + np.diff(exact) / 2
    near = [np.nextafter(ties, np.float32(end)) for end in (0, np.inf)]
    x = np.concatenate([exact, -ties, *near, np.float32([np.inf, np.nan, 3.4e38])])
    np.testing.assert_array_equal(to_numpy(torch.tensor(x).to(dtype)), rounded(x, dtype))


@pytest.mark.parametrize("source", WIDE_FLOATS, ids=str)
def test_floats_beyond_an_integer_dtype_convert_alike_everywhere(source):
    for value, dtype in itertools.product([np.nan, np.inf, -1e30], [torch.int32, torch.int64]):
        converted = torch.full((67,), value, dtype=source).to(dtype)
        assert converted.tolist() == [torch.iinfo(dtype).min] * 67


@pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_real_division_is_exact(name, dtype):
    held, rng = numpy_dtype(dtype), np.random.default_rng(0)
    divisors = rng.permutation(arguments(dtype)).astype(held)
    with np.errstate(all="ignore"):
        # Next to a whole multiple, the quotient may round to the wrong side of it.
        multiples = divisors * rng.integers(-1000, 1000, divisors.size).astype(held)
        for x in arguments(dtype).astype(held), multiples, np.nextafter(multiples, held.type(0)):
            result = getattr(torch, name)(torch.tensor(x), torch.tensor(divisors))
            np.testing.assert_array_equal(result.numpy(), getattr(np, name)(x, divisors))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(
    "divide",
    [
        torch.Tensor.floor_divide_,
        torch.Tensor.remainder_,
        torch.Tensor.fmod_,
        lambda x, y: x.div_(y, rounding_mode="trunc"),
    ],
)
def test_a_failed_division_in_place_writes_nothing(divide, dtype):
    x, y = torch.full((5000,), 7, dtype=dtype), torch.full((5000,), 2, dtype=dtype)
    y[-1] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(x, y)
    assert x.eq(7).all()


@pytest.mark.parametrize("name", ["add", "sub", "maximum", "minimum", "bitwise_xor", "eq"])
def test_every_pair_of_bytes(name):
    reference = getattr(np, {"sub": "subtract", "eq": "equal"}.get(name, name))
    a = np.arange(256)
    x = torch.arange(256, dtype=torch.uint8)
    for b in [a[:, None], *map(np.array, [-1, 0, 200, 255, 256])]:
        y = torch.tensor(b, dtype=torch.uint8 if b.ndim else torch.int64)
        expected = reference(a, b).astype(np.uint8)
        np.testing.assert_array_equal(getattr(torch, name)(x, y).numpy(), expected)
