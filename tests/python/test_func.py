import itertools

import numpy as np
import pytest

import sampan as torch
from sampan import nn
from sampan.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    stack_module_state,
    vjp,
    vmap,
)
from sampan.nn import functional as F
from test_autograd import Cube, Exp, mutating_program


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def assert_close(actual, expected, rtol=1e-9):
    actual, expected = (torch.as_tensor(t).detach().numpy() for t in (actual, expected))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual, expected, rtol=rtol, atol=rtol * (np.abs(expected).max(initial=0) + 1e-3)
    )


def numeric_jacobian(function, x, step=1e-6):
    units = torch.eye(x.numel(), dtype=x.dtype).view(-1, *x.shape) * step
    columns = [(function(x + u) - function(x - u)) / (2 * step) for u in units]
    return torch.stack(columns, -1).reshape(columns[0].shape + x.shape)


def slope(function):
    return lambda x: jvp(function, (x,), (torch.ones_like(x),))[1]


@pytest.mark.parametrize("modes", list(itertools.product([grad, slope, jacrev, jacfwd], repeat=3)))
def test_the_modes_nest_in_any_order_and_under_vmap(modes):
    def function(x):
        return x * torch.exp(2 * x)

    for mode in modes:
        function = mode(function)
    x = normal(4)
    assert_close(vmap(function)(x), (8 * x + 12) * np.exp(2 * x.numpy()))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([grad, slope], repeat=2)))
def test_nested_perturbations_are_kept_apart(outer, inner):
    one = torch.tensor(1.0)
    assert outer(lambda x: x * inner(lambda y: x + y)(one))(one).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(one))(3 * one).item() == 6


def attention(x):
    q = x.view(1, 2, 3, 2)
    return F.scaled_dot_product_attention(q, q.cos(), q * q, is_causal=True)


LAYERS = {
    "attention": attention,
    "layer_norm": lambda x: F.layer_norm(x.view(3, 4), (4,), x[:4], x[4:8]),
    "rms_norm": lambda x: F.rms_norm(x.view(3, 4), (4,), x[:4], 1e-5),
    "batch_norm": lambda x: F.batch_norm(x.view(4, 3), None, None, x[:3], training=True),
    "convolution": lambda x: F.conv2d(
        x.view(1, 2, 2, 3), x[:8].view(2, 1, 2, 2), x[:2], padding=1, groups=2
    ),
    "pooling": lambda x: F.max_pool2d(F.avg_pool2d(x.view(1, 3, 4).sin(), 2, 1), 2),
    "cross_entropy": lambda x: F.cross_entropy(x.view(3, 4), torch.tensor([0, 3, 1])),
}


@pytest.mark.parametrize("name", LAYERS)
def test_jacobians_and_hessians_through_fused_layers(name):
    layer, x = LAYERS[name], normal(12)
    expected = numeric_jacobian(layer, x)
    assert_close(jacrev(layer)(x), expected, 1e-7)
    assert_close(jacrev(layer, chunk_size=5)(x), expected, 1e-7)
    assert_close(jacfwd(layer)(x), expected, 1e-7)

    def loss(x):
        return layer(x).sin().sum()

    expected = numeric_jacobian(grad(loss), x)
    for second in hessian(loss), jacrev(jacfwd(loss)), jacfwd(jacfwd(loss)), jacrev(grad(loss)):
        assert_close(second(x), expected, 1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_writes_through_views_under_every_transform(seed):
    x, w = normal(3, 4, seed=seed) / 2, torch.tensor(0.7, dtype=torch.float64)

    def program(x, w):
        return mutating_program(seed, x, w)

    leaves = x.clone().requires_grad_(), w.clone().requires_grad_()
    expected = torch.autograd.grad(program(*leaves), leaves)
    batched = vmap(grad(program, (0, 1)))(torch.stack([x + 1, x]), torch.stack([w, w]))
    for found in (
        grad(program, (0, 1))(x, w),
        jacfwd(program, (0, 1))(x, w),
        [g[1] for g in batched],
    ):
        assert_close(found[0], expected[0])
        assert_close(found[1], expected[1])


def test_a_fresh_tensor_can_be_filled_in():
    def fill(x):
        out = torch.zeros(2, 2, dtype=x.dtype)
        row = out[1]
        out[:, 0] = x * x
        return row * 2

    for jacobian in jacrev, jacfwd:
        assert_close(jacobian(fill)(torch.tensor([1.0, 3.0])), [[0, 12], [0, 0]])


def test_autograd_differentiates_the_transforms():
    w, x = normal(3).requires_grad_(), normal(5, 3, seed=1)
    for derivative in grad, jacfwd:
        slopes = vmap(derivative(lambda x: (w * x).sin().sum()))(x)
        (found,) = torch.autograd.grad(slopes.sum(), w)
        assert_close(found, ((w * x).cos() - w * x * (w * x).sin()).sum(0))
    assert not grad(torch.sum)(x).requires_grad


def test_no_grad_inside_holds_and_outside_does_not():
    def function(x):
        with torch.no_grad():
            constant = x * x
        return x * constant

    w = torch.tensor(3.0, requires_grad=True)
    with torch.no_grad():
        result = grad(function)(w)
    assert (result.item(), result.requires_grad) == (9.0, False)


def test_structures_and_auxiliary_results():
    def function(p, scale, *, shift):
        total = (p["a"] * p["b"][0]).sum() * scale + shift
        return total, {"twice": 2 * total, "label": "x"}

    p = {"a": torch.tensor([1.0, 2.0]), "b": [torch.tensor(3.0), torch.ones(2)]}
    grads, (value, aux) = grad_and_value(function, has_aux=True)(p, 2, shift=1)
    assert (value.item(), aux["twice"].item(), aux["label"]) == (19, 38, "x")
    for jacobian in jacrev, jacfwd:
        same, aux = jacobian(function, has_aux=True)(p, 2, shift=1)
        assert (aux["twice"].item(), aux["label"]) == (38, "x")
        for found in grads, same:
            assert [found["a"].tolist(), found["b"][0].item(), found["b"][1].tolist()] == [
                [6, 6],
                6,
                [0, 0],
            ]


def test_vjp_can_be_pulled_back_twice():
    x = normal(3)
    (y, constant), pull_back = vjp(lambda x: (x.exp(), torch.ones(2)), x)
    for scale in 1, 2:
        assert_close(pull_back((scale * torch.ones_like(y), constant))[0], scale * x.exp())


def test_vmap_dims():
    a, b = normal(2, 3), normal(4, 2, seed=1)
    outer = vmap(vmap(torch.dot, (1, None)), (None, 0), out_dims=1)
    assert_close(outer(a, b), a.T @ b.T)
    result = vmap(lambda d: (d["x"] * d["k"], b), ({"k": None, "x": 1},), (0, None), chunk_size=2)(
        {"x": a, "k": 2}
    )
    assert_close(result[0], 2 * a.T)
    assert result[1] is b
    assert vmap(lambda row: b)(a).shape == (2, 4, 2)
    assert vmap(lambda x: x.sum().cumsum(0))(torch.ones(0, 3)).shape == (0,)


def test_vmap_indexes_with_a_number_of_each_example():
    x, rows, columns = torch.randn(3, 4, 5), torch.tensor([2, -3]), torch.tensor([0, 4, 1])

    def pick(i, j):
        return x[i, :, j] + x[i, :, columns].sum(1)

    found = torch.vmap(torch.vmap(pick, (None, 0)), (0, None))(rows, columns)
    expected = [[pick(i, j).tolist() for j in columns.tolist()] for i in rows.tolist()]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    gradients = torch.vmap(torch.func.grad(lambda v, i: v[i]), (None, 0))(torch.ones(3), rows)
    assert gradients.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_vmap_randomness():
    def noisy(x):
        return F.dropout(x) + torch.rand(())

    x = torch.ones(4, 50)
    for chunk_size in None, 3:
        for randomness, rows in ("same", 1), ("different", 4):
            result = vmap(noisy, randomness=randomness, chunk_size=chunk_size)(x)
            assert len({tuple(row) for row in result.tolist()}) == rows
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(noisy)(x)


def small_model():
    layers = nn.Conv1d(2, 4, 3), nn.GroupNorm(2, 4), nn.GELU(), nn.Flatten(), nn.Linear(12, 3)
    return nn.Sequential(*layers).double()


def test_per_example_gradients():
    model, x, y = small_model(), normal(4, 2, 5), torch.tensor([0, 2, 1, 1])
    parameters = dict(model.named_parameters())

    def loss(parameters, x, y):
        return F.cross_entropy(functional_call(model, parameters, x[None]), y[None])

    found = vmap(grad(loss), (None, 0, 0))(parameters, x, y)
    assert all(a is b for a, b in zip(model.parameters(), parameters.values(), strict=True))
    for i in range(4):
        expected = torch.autograd.grad(loss({}, x[i], y[i]), list(parameters.values()))
        for batch, wanted in zip(found.values(), expected, strict=True):
            assert_close(batch[i], wanted)


def test_an_ensemble():
    models, x = [small_model() for _ in range(3)], normal(4, 2, 5)
    found = vmap(lambda *state: functional_call(models[0], state, x))(*stack_module_state(models))
    assert_close(found, torch.stack([model(x) for model in models]))


def test_functional_call_ties_weights_and_restores_them():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    weight = model[1].weight = model[0].weight
    given, x = {"0.weight": torch.full((1, 1), 3.0)}, torch.ones(1)
    assert functional_call(model, given, x).item() == 9
    assert functional_call(model, given, x, tie_weights=False).item() == (3 * weight).item()
    with pytest.raises(RuntimeError, match=r"missing keys \['1.weight'\]"):
        functional_call(model, given, x, tie_weights=False, strict=True)
    with pytest.raises(RuntimeError, match="linear"):
        functional_call(model, given, torch.ones(5))
    assert model[0].weight is model[1].weight is weight


def test_batch_norm_updates_its_statistics_under_grad():
    norm, x = nn.BatchNorm1d(3).double(), normal(6, 3)
    grad(lambda x: norm(x).sin().sum())(x)
    assert_close(norm.running_mean, 0.1 * x.mean(0))


class NumpySine(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return torch.as_tensor(np.sin(x.numpy()))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return torch.as_tensor(
            grad.detach().numpy() * np.cos(ctx.saved_tensors[0].detach().numpy())
        )


class NumpySineWithJvp(NumpySine):
    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[0].cos()


def test_custom_functions():
    x = normal(3)
    for outer, inner in itertools.product([grad, slope], repeat=2):
        assert_close(vmap(outer(inner(lambda x: Exp.apply(x)[0])))(x), x.exp())
    assert_close(vmap(NumpySine.apply)(x), x.sin())
    assert_close(grad(lambda x: NumpySine.apply(x).sum())(x), x.cos())
    assert_close(jacfwd(NumpySineWithJvp.apply)(x).diagonal(), x.cos())
    with pytest.raises(RuntimeError, match="needs a jvp method"):
        slope(NumpySine.apply)(x)
    with pytest.raises(RuntimeError, match="must define setup_context"):
        grad(lambda x: Cube.apply(x, 1).sum())(x)


def escape():
    kept = []
    vmap(lambda x: kept.append(x) or x)(torch.ones(2))
    return kept[0] + 1


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: vmap(lambda r: r if r.sum() > 0 else -r)(x), RuntimeError, "branched on"),
        (lambda x: vmap(lambda r: r[r > 0])(x), RuntimeError, "inside vmap"),
        (lambda x: vmap(lambda r: torch.zeros(3).add_(r))(x), RuntimeError, "all examples share"),
        (lambda x: vmap(torch.add)(x, x.T), ValueError, "same size"),
        (lambda x: vmap(torch.neg, in_dims=2)(x), ValueError, "in_dim 2"),
        (lambda x: vmap(torch.neg, in_dims=(0, 0))(x), ValueError, "in_dims"),
        (lambda x: vmap(torch.neg, out_dims=None)(x), ValueError, "out_dim is None"),
        (lambda x: vmap(lambda r: 1)(x), ValueError, "must return Tensors"),
        (lambda x: vmap(lambda r: r.view(2))(x), RuntimeError, r"shape \[2\] is invalid .* size 3"),
        (lambda x: escape(), RuntimeError, "escaped"),
        (lambda x: grad(torch.neg)(x), RuntimeError, "scalar"),
        (lambda x: grad(torch.sum)(x.long()), RuntimeError, "int64"),
        (lambda x: grad(torch.sum, 1)(x), RuntimeError, "argnums"),
        (lambda x: grad(lambda y: x.add_(y).sum())(x + 1), RuntimeError, "from outside"),
        (lambda x: grad(lambda y: x[0].add_(y[0]).sum())(x + 1), RuntimeError, "from outside"),
        (lambda x: slope(lambda y: x[0].add_(y[0]))(x + 1), RuntimeError, "from outside"),
        (lambda x: grad(lambda y: y.sum().backward())(x), RuntimeError, "use func.grad"),
        (lambda x: jvp(torch.neg, (x,), (x[0],)), RuntimeError, "shape"),
        (lambda x: jvp(lambda y: x, (x,), (x,), strict=True), RuntimeError, "strict"),
        (lambda x: vjp(torch.neg, x)[1](x[0]), RuntimeError, "shape"),
    ],
)
def test_misuse_raises_and_ends_the_transform(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(torch.ones(2, 3))
    assert not torch._C._is_transform_running()
