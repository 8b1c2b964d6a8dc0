"""The parts of the tensor API that the operation table cannot describe."""

import numpy as np
import pytest
from scipy import stats

import sampan as torch
from sampan.testing import assert_close


def test_shapes_change_in_place_and_keep_their_history():
    leaf = torch.arange(6.0).reshape(2, 3).requires_grad_()
    y = leaf.exp()
    loss = (y * y).sum()
    assert y.t_().unsqueeze_(0) is y and y.shape == (1, 3, 2)
    (loss + y[0, 2, 0]).backward()
    expected = 2 * (2 * leaf).exp()
    expected[0, 2] += leaf[0, 2].exp()
    assert_close(leaf.grad, expected)
    with pytest.raises(RuntimeError, match=r"unsqueeze_.*leaf"):
        leaf.unsqueeze_(0)
    with torch.no_grad():
        assert leaf.unsqueeze_(0).shape == (1, 2, 3) and leaf.is_leaf and leaf.requires_grad
    x = torch.ones(1, 2).squeeze_().requires_grad_()
    assert x.add(1).add_(1).sum().backward() is None and x.grad.tolist() == [1, 1]
    plain = torch.ones(2)
    assert plain.t_().unsqueeze_(0).add_(1) is plain


def test_resize_and_set():
    x = torch.arange(6)
    assert x.resize_(2, 2).tolist() == [[0, 1], [2, 3]]
    assert x.resize_as_(torch.empty(9))[:6].tolist() == list(range(6))
    y = x.new().set_(x, 1, (2,), (2,))
    x.add_(1)
    assert y.tolist() == [2, 4] and y.is_set_to(x[1:4:2]) and not y.is_set_to(x)
    assert y.set_().shape == (0,)
    with pytest.raises(RuntimeError, match="resize_"):
        torch.ones(2, requires_grad=True).resize_(3)
    with pytest.raises(RuntimeError, match="set_"):
        x.set_(torch.ones(1))


def test_a_listed_tensor_of_one_element_is_a_number():
    one = torch.ones(1)
    assert torch.tensor([one, 2, one[None]]).tolist() == [1, 2, 1]
    assert torch.tensor([np.ones(1), np.ones(1)]).shape == (2, 1)


def test_tensor_types():
    assert torch.FloatTensor(2, np.int64(3)).shape == (2, 3)
    assert_close(torch.LongTensor([[1.5, 2]]), torch.tensor([[1, 2]]))
    x = torch.ones(2).type(torch.ByteTensor)
    assert isinstance(x, torch.ByteTensor) and not isinstance(x, torch.BoolTensor)
    assert_close(x.new([3]), torch.tensor([3], dtype=torch.uint8))
    with pytest.raises(TypeError, match="uint8"):
        torch.FloatTensor(x)


def test_as_subclass_keeps_the_history():
    class Marked(torch.Tensor):
        pass

    x = torch.ones(2, requires_grad=True)
    marked = (x * 2).as_subclass(Marked)
    marked.sum().backward()
    assert type(marked) is Marked and x.grad.tolist() == [2, 2]


def test_the_default_tensor_type():
    try:
        torch.set_default_tensor_type(torch.DoubleTensor)
        assert torch.ones(1).dtype == torch.float64
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")
    assert torch.get_default_dtype() == torch.float32


def test_polygamma_methods():
    x = torch.tensor([1.0, 2.0])
    assert_close([x.polygamma(1), x.clone().polygamma_(1)], [np.pi**2 / 6 - x + 1] * 2)


def test_matmul_precision_follows_the_tf32_switch():
    for precision in ("medium", "high", "highest"):
        torch.set_float32_matmul_precision(precision)
        assert torch.get_float32_matmul_precision() == precision
        assert torch.backends.cuda.matmul.allow_tf32 == (precision != "highest")
    with pytest.raises(ValueError, match="low"):
        torch.set_float32_matmul_precision("low")


def test_fills_have_their_distributions():
    torch.manual_seed(0)
    x = torch.empty(20_000)
    assert stats.kstest(x.cauchy_(1, 2).numpy(), stats.cauchy(1, 2).cdf).pvalue > 0.01
    assert (
        stats.kstest(x.log_normal_(1, 0.5).numpy(), stats.lognorm(0.5, 0, np.e).cdf).pvalue > 0.01
    )
    shares = x.geometric_(0.25).long().bincount()[:5] / len(x)
    np.testing.assert_allclose(shares, stats.geom(0.25).pmf(range(5)), atol=0.01)


@pytest.mark.parametrize("rows", [3, 30])
def test_cdist_has_a_finite_gradient_at_zero(rows):
    x = torch.ones(rows, 2, requires_grad=True)
    torch.cdist(x, x).sum().backward()
    assert x.grad.eq(0).all()


def test_scattered_products_are_differentiable_at_zeros():
    src = torch.tensor([0.0, 2, 0, 0, 3, 5], dtype=torch.float64, requires_grad=True)

    def product(src):
        return src.new_ones(2).scatter_reduce(0, torch.tensor([0, 0, 1, 1, 1, 0]), src, "prod")

    assert torch.autograd.gradcheck(product, src) and torch.autograd.gradgradcheck(product, src)


def test_sparse_products_and_their_gradients():
    values = torch.tensor([1.0, 2, 3], requires_grad=True)
    sparse = torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], values, (2, 4))
    dense = torch.tensor([[2.0, 0, 0, 0], [0, 0, 4, 0]])
    assert_close([sparse.to_dense(), sparse.t().to_dense()], [dense, dense.T])
    assert_close(sparse.coalesce().indices(), dense.to_sparse().indices())
    assert_close(sparse.coalesce().values(), dense.to_sparse().values())
    assert_close(dense.to_sparse(1).to_dense(), dense)
    x = torch.arange(8.0).reshape(4, 2).requires_grad_()
    assert_close(torch.spmm(sparse, x), dense @ x)
    (sparse @ x).sum().backward()
    assert values.grad.tolist() == [9, 1, 9] and x.grad[:, 0].tolist() == [2, 0, 4, 0]
    for indices in ([[2]], [[-1]], [[0, 1]], [[0], [0]]):
        with pytest.raises(RuntimeError, match="sparse_coo_tensor"):
            torch.sparse_coo_tensor(indices, [1.0], (2,))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (torch.tensor([1.0, 2]), torch.tensor([1.0, 2.001]), r"1 of 2 .* at \(1,\)"),
        (torch.ones(1), torch.ones(1).double(), "dtypes"),
        (torch.ones(1), torch.ones(()), "shapes"),
        ({"a": [1.0]}, {"a": [1.000001]}, r"\['a'\]\[0\]"),
        (torch.tensor(2**62), torch.tensor(2**62 + 1), "not close"),
        (np.array([np.nan]), np.array([np.nan]), "nan"),
        ([1], [1, 2], "lengths"),
    ],
)
def test_assert_close_fails(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)
    assert_close(actual, actual, equal_nan=True)


@pytest.mark.parametrize("sym", [True, False])
@pytest.mark.parametrize("length", [0, 1, 6, 7])
@pytest.mark.parametrize("name", torch.signal.windows.__all__)
def test_windows(name, length, sym):
    from scipy.signal import windows

    given = {
        "exponential": {"tau": 2.0},
        "gaussian": {"std": 1.5},
        "general_cosine": {"a": [1, 0.4, 0.2]},
        "general_hamming": {"alpha": 0.7},
        "kaiser": {"beta": 5.0},
    }.get(name, {})
    found = getattr(torch.signal.windows, name)(length, sym=sym, dtype=torch.float64, **given)
    expected = getattr(windows, name)(length, sym=sym, **given)
    assert_close(found, torch.from_numpy(expected))


def test_older_and_twin_names():
    x = torch.tensor([[-1.0, 2.0]])
    assert torch.t_copy(x).fill_(0).shape == (2, 1)
    assert torch.relu_(x) is x
    assert x.tolist() == [[0, 2]]
    assert torch.range(1, 2, 0.5).tolist() == [1, 1.5, 2]
    assert torch.empty_permuted((2, 3, 4), (1, 2, 0)).stride() == (1, 8, 2)
    assert x.type("torch.LongTensor").type() == "sampan.LongTensor"
    assert x.clone().apply_(lambda v: v + 1).tolist() == [[1, 3]]
    x.requires_grad_()
    torch.fake_quantize_per_tensor_affine(x, 0.3, 0, -2, 2).sum().backward()
    assert x.grad.tolist() == [[1, 0]]


def test_operations_take_a_sparse_matrix():
    dense, x = torch.tensor([[0.0, 2.0], [3.0, 0.0]]), torch.randn(2, 2)
    sparse = torch.sparse.FloatTensor(dense.nonzero().T, dense[dense != 0], dense.shape)
    assert_close([torch.mm(sparse, x), torch.matmul(x, 2 * sparse)], [dense @ x, x @ dense * 2])
    assert_close(torch.sparse.sum(sparse, 1).to_dense(), dense.sum(1))
    with pytest.raises(TypeError, match="SparseTensor"):
        torch.exp(sparse)


def test_factors_may_come_first():
    x, y = torch.ones(1, 1), torch.full((1, 1), 2.0)
    assert x.clone().add_(-3, y) == -5 and x.addcmul(2, y, y) == 9
    assert x.clone().addmm_(3, -2, y, y) == -5 == torch.addmm(3, x, -2, y, y)


def test_a_short_list_of_subscripts_is_a_tuple():
    x, rows, columns = torch.arange(6).view(2, 3), [0, 1], torch.tensor([2, 0])
    assert x[[rows, columns]].tolist() == [2, 3] and x[[slice(None), 1]].tolist() == [1, 4]
    assert x[rows].equal(x)


def test_results_that_pytorch_makes_contiguous():
    x, first = torch.ones(3, 2).t(), torch.tensor([0])
    for result in x.masked_fill(x > 0, 2), x.tril(), x.triu(), x.index_add(0, first, x[:1]):
        assert result.is_contiguous()


def test_a_variance_may_be_an_integer():
    x, variance = torch.tensor([2.0]), torch.tensor([4])
    loss = torch.nn.functional.gaussian_nll_loss(x, x * 0, variance)
    assert loss.item() == pytest.approx(np.log(2) + 0.5)


def test_fork_rng():
    state = torch.get_rng_state()
    with torch.random.fork_rng([]):
        torch.manual_seed(5)
    assert state.equal(torch.get_rng_state())


def test_a_custom_function_chooses_its_precision():
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
        def forward(ctx, x):
            return x @ x

    with torch.autocast("cpu"):
        assert Square.apply(torch.eye(2).bfloat16()).dtype == torch.float32


def test_tensorboard_records(tmp_path):
    from sampan.utils import tensorboard

    # 0xE3069283 is CRC-32C's published check value.
    masked = (0xE3069283 >> 15 | 0xE3069283 << 17) + 0xA282EAD8
    assert tensorboard._checked(b"123456789")[9:] == (masked % 2**32).to_bytes(4, "little")
    with tensorboard.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("a", torch.tensor(2.0), 300, walltime=0)
    event = bytes.fromhex("09 0000000000000000 10 ac02 2a0a 0a08 0a0161 15 00000040")
    assert next(tmp_path.iterdir()).read_bytes()[:-4].endswith(event)


def test_tensorboard_dashboards(tmp_path):
    from sampan.utils.tensorboard import SummaryWriter

    writer = SummaryWriter(tmp_path)
    writer.add_pr_curve("pr", [1, 0, 1, 0], [1, 0.5, 0.25, 0], None, 3, [1, 1, 3, 1])
    counts = [[4, 1, 1], [2, 1, 0], [0, 1, 2], [0, 3, 3]]
    rows = np.array([*counts, [4 / 6, 1 / 2, 1], [1, 1 / 4, 1 / 4]], "<f4")
    assert rows.tobytes() in next(tmp_path.iterdir()).read_bytes()
    with pytest.raises(ValueError, match="from 0 to 1"):
        writer.add_pr_curve("pr", [1], [2.0])

    writer.add_hparams({"a": 2, "b": True, "c": "x", "d": None}, {"loss": 0.5}, run_name="run")
    events = next((tmp_path / "run").iterdir()).read_bytes()
    start = "0a0e 0a0161 1209 110000000000000040 0a07 0a0162 1202 2001 0a08 0a0163 1203 1a0178"
    assert bytes.fromhex(start) in events and b"loss\x15\0\0\0\x3f" in events
    with pytest.raises(ValueError, match=r"\[1\] is not a number"):
        writer.add_hparams({"a": [1]}, {})

    labels, images = [("a\tb", 0), ("c", 1)], torch.ones(2, 1, 3, 4)
    writer.add_embedding(torch.eye(2), labels, images, 7, "x/y", ["word", "id"])
    folder = tmp_path / "00007" / "x%2Fy"
    assert (folder / "tensors.tsv").read_text() == "1.0\t0.0\n0.0\t1.0\n"
    assert (folder / "metadata.tsv").read_text() == "word\tid\na b\t0\nc\t1\n"
    assert (
        torch.vision.io.read_image(folder / "sprite.png")[0, :, 7].tolist() == [255] * 3 + [0] * 3
    )
    assert "single_image_dim: [4, 3]" in (tmp_path / "projector_config.pbtxt").read_text()
    with pytest.raises(ValueError, match="a row for each"):
        writer.add_embedding(torch.eye(2), ["a"])


def test_a_gradient_given_by_its_older_name_trains():
    shared = torch.ones(2, requires_grad=True)
    shared._grad = torch.tensor([1.0, 2.0])
    torch.optim.SGD([shared], lr=0.5).step()
    assert shared.tolist() == [0.5, 0]


def test_tensor_stands_for_the_default_type():
    assert_close(torch.arange(2).type(torch.Tensor), torch.tensor([0.0, 1.0]))


def test_switches_that_programs_set_as_they_start():
    matmul = torch.backends.cuda.matmul
    for precision in "tf32", "ieee":
        matmul.fp32_precision = precision
        assert matmul.allow_tf32 == (precision == "tf32")
    states = torch.cuda.get_rng_state_all()
    torch.cuda.set_rng_state_all(states)
    assert len(states) == torch.cuda.device_count()
    assert not torch.backends.mkldnn.is_available()
    with pytest.warns(UserWarning, match="file open"):
        torch.multiprocessing.set_sharing_strategy("file_system")


@pytest.mark.parametrize("enabled", [True, False])
def test_the_older_profiler(enabled):
    with torch.autograd.profiler.profile(enabled, use_cuda=False) as run:
        torch.ones(1)
    assert bool(run.key_averages()) == enabled


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, x: (a + a.T * 2 - a.transpose(-1, 0) / 4).to_dense(),
        lambda a, x: (a * x[0]).to_dense(),
        lambda a, x: x + a,
        lambda a, x: x - a,
        lambda a, x: a @ x[0],
        lambda a, x: x.expand(3, 2, 2) @ a,
        lambda a, x: torch.addmm(x, a, x, beta=2),
        lambda a, x: torch.nn.functional.linear(a, x, x[0]),
        lambda a, x: torch.sum(a.clone().double()),
    ],
)
def test_sparse_arithmetic_is_the_dense(formula):
    dense, x = torch.tensor([[0.0, 2.0], [3.0, 5.0]]), torch.tensor([[1.0, -2.0], [4.0, 7.0]])
    assert_close(formula(dense.to_sparse(), x), formula(dense, x))


def test_a_function_saves_a_sparse_tensor():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            a = torch.sparse_coo_tensor([[0], [1]], [3.0], (2, 2), is_coalesced=True)
            ctx.save_for_backward(x, a)
            return a @ x

        @staticmethod
        def backward(ctx, grad):
            return ctx.saved_tensors[1].t() @ grad

    x = torch.ones(2, requires_grad=True)
    Product.apply(x).sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_kernels_by_their_own_names():
    x = np.random.default_rng(0).normal(size=(2, 4, 3))
    tensor, grouped = torch.from_numpy(x), x.reshape(2, 2, 6)
    for found, data, axes, shape in [
        (torch.native_layer_norm(tensor, (4, 3), None, None, 0.5), x, (1, 2), (2, 1, 1)),
        (torch.native_group_norm(tensor, None, None, 2, 4, 3, 2, 0.5), grouped, 2, (2, 2)),
        (torch.native_batch_norm(tensor, None, None, None, None, True, 0.1, 0.5), x, (0, 2), 4),
    ]:
        mean, scale = data.mean(axes, keepdims=True), (data.var(axes, keepdims=True) + 0.5) ** -0.5
        expected = (
            ((data - mean) * scale).reshape(x.shape),
            mean.reshape(shape),
            scale.reshape(shape),
        )
        assert_close(found, tuple(map(torch.from_numpy, expected)))
    image, points = torch.tensor([[[[2.0, 6.0]]]]), torch.tensor([[[[0.5, 0], [9.0, 0]]]])
    assert torch.grid_sampler_2d(image, points, 0, 0, True).flatten().tolist() == [5, 0]
    assert torch.grid_sampler(image, points, 1, 1, True).flatten().tolist() == [6, 6]
    with pytest.raises(ValueError, match="padding_mode=-1"):
        torch.grid_sampler(image, points, 0, -1, True)
    assert [len(part) for part in torch.ones(5).unsafe_chunk(2)] == [3, 2]
    assert [len(part) for part in torch.ones(5).unsafe_split(2)] == [2, 2, 1]


def test_a_sparse_buffer():
    module = torch.nn.Module()
    module.register_buffer("edges", torch.sparse_coo_tensor([[0], [1]], [3.0], (2, 2)))
    module.to("cpu", torch.float64).share_memory()
    assert_close(module.edges.to_dense(), torch.tensor([[0, 3.0], [0, 0]], dtype=torch.float64))
    assert module.edges._values().is_shared()
    assert module.half().edges.dtype == torch.float16
    assert module.type(torch.float32).edges.dtype == torch.float32
    state = module.state_dict()
    module.edges = torch.eye(2).double().to_sparse()
    module.load_state_dict(state)
    assert module.edges.dtype == torch.float64
    assert module.edges.to_dense().tolist() == [[0, 3], [0, 0]]
    for wrong in torch.eye(2), torch.eye(3).to_sparse():
        with pytest.raises(RuntimeError, match=r"sparse tensor of shape \[2, 2\]"):
            module.load_state_dict({"edges": wrong})
    assert module.to("meta").edges._indices().is_meta


@pytest.mark.parametrize(("dtype", "wide"), [("f4", "f8"), ("i2", "i8"), ("?", "i8")])
def test_hash_tensor(dtype, wide):
    x = np.random.default_rng(0).normal(0, 99, (3, 4, 5)).astype(dtype)
    for dim in None, 1, (0, -1):
        expected = np.bitwise_xor.reduce(x.astype(wide).view("u8"), dim, keepdims=True)
        found = torch.from_numpy(x).hash_tensor(dim, keepdim=True)
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)
    with pytest.raises(RuntimeError, match="mode"):
        torch.hash_tensor(torch.ones(1), mode=1)
