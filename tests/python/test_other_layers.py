"""The less common layers, reparametrized weights, and the less common optimizers."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from scipy import optimize

import sampan as torch
from sampan import nn
from sampan.nn import functional as F
from sampan.nn.utils import parametrizations, parametrize
from sampan.optim import lr_scheduler
from sampan.utils import data


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (nn.CELU(2.0), lambda x: F.celu(x, 2.0)),
        (nn.SELU(inplace=True), F.selu),
        (nn.Threshold(0.1, 5, True), lambda x: torch.where(x > 0.1, x, 5)),
        (nn.RReLU(0.1, 0.3).eval(), lambda x: F.leaky_relu(x, 0.2)),
        (nn.PReLU(init=0.1), lambda x: F.leaky_relu(x, 0.1)),
        (nn.Softmin(1), lambda x: (-x).softmax(1)),
        (nn.ConstantPad2d(1, 7.0), lambda x: F.pad(x, (1, 1, 1, 1), value=7)),
        (nn.CircularPad2d((1, 0, 0, 0)), lambda x: torch.cat([x[..., -1:], x], -1)),
        (nn.UpsamplingNearest2d(scale_factor=(1, 2)), lambda x: x.repeat_interleave(2, -1)),
        (nn.Upsample(2, mode="area"), lambda x: F.avg_pool2d(x, 2)),
        (nn.LPPool2d(2, 4), lambda x: x.norm(2, (2, 3), True)),
        (nn.AdaptiveMaxPool2d(1), lambda x: x.amax((2, 3), True)),
        (nn.Sequential(nn.Unfold(2, stride=2), nn.Fold(4, 2, stride=2)), lambda x: x),
        (nn.InstanceNorm2d(2), lambda x: F.layer_norm(x, (4, 4))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layers_pass_on_their_settings(layer, function):
    x = torch.randn(3, 2, 4, 4, requires_grad=True)
    results = pickle.loads(pickle.dumps(layer))(x.clone()), function(x)
    assert torch.allclose(*results, atol=1e-5)
    assert torch.allclose(*(torch.autograd.grad(y.sin().sum(), x)[0] for y in results), atol=1e-5)


def test_instance_norm_tracks_the_average_of_each_samples_statistics():
    layer, x = nn.InstanceNorm1d(2, momentum=1.0, track_running_stats=True), torch.randn(3, 2, 5)
    layer(x)
    mean, variance = x.mean((0, 2))[:, None], x.var(2).mean(0)[:, None]
    assert torch.allclose(layer.eval()(x[0]), (x[0] - mean) / (variance + 1e-5).sqrt(), atol=1e-6)


def test_random_layers():
    kept = nn.AlphaDropout(0.3)(torch.randn(50_000))
    assert (kept.mean().item(), kept.std().item()) == pytest.approx((0, 1), abs=0.02)
    channels = nn.Dropout1d()(torch.ones(64, 5))
    assert {tuple(row) for row in channels.tolist()} == {(0.0,) * 5, (2.0,) * 5}
    chances = torch.tensor([0.2, 0.8])
    drawn = F.gumbel_softmax(chances.log().expand(20_000, 2), hard=True)
    assert torch.allclose(drawn.mean(0), chances, atol=0.01)


@pytest.mark.parametrize(
    ("apply", "remove", "keys"),
    [
        (nn.utils.weight_norm, nn.utils.remove_weight_norm, "weight_g weight_v"),
        (nn.utils.spectral_norm, nn.utils.remove_spectral_norm, "weight_orig weight_u weight_v"),
        (
            parametrizations.weight_norm,
            parametrize.remove_parametrizations,
            ".original0 .original1",
        ),
        (
            parametrizations.spectral_norm,
            parametrize.remove_parametrizations,
            ".original .0._u .0._v",
        ),
    ],
)
def test_normalised_weights(apply, remove, keys):
    layer, x = nn.Linear(4, 3, bias=False), torch.eye(4)
    expected = layer.weight.detach().numpy().copy()
    if apply.__name__ == "spectral_norm":
        expected /= np.linalg.norm(expected, 2)
    layer = copy.deepcopy(apply(layer))
    assert [
        key.removeprefix("parametrizations.weight") for key in layer.state_dict()
    ] == keys.split()
    sum(layer(x).square().sum() for _ in range(60)).backward()
    assert all(p.grad is not None for p in layer.parameters())
    remove(layer, "weight")
    assert type(layer) is nn.Linear and list(layer.state_dict()) == ["weight"]
    np.testing.assert_allclose(layer(x).detach().numpy().T, expected, rtol=1e-4)


def test_parametrizations():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    with pytest.raises(ValueError, match="unsafe"):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    for each in nn.Tanh(), nn.Sigmoid():
        parametrize.register_parametrization(layer, "weight", each)
    assert layer.weight.equal(weight.tanh().sigmoid())
    with parametrize.cached():
        assert layer.weight is layer.weight
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(layer)
    assert parametrize.remove_parametrizations(layer, "weight", False).weight is weight
    parametrizations.weight_norm(layer).weight = torch.eye(2) * 3
    assert layer.parametrizations.weight.original0.tolist() == [[3], [3]]


def minimise(optimizer, function, steps):
    def closure():
        optimizer.zero_grad()
        loss = function(*optimizer.param_groups[0]["params"])
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_lbfgs_needs_as_few_evaluations_as_scipy():
    start = np.linspace(-1.2, 0.5, 6)
    x = torch.tensor(start, requires_grad=True)
    optimizer = torch.optim.LBFGS([x], max_iter=500, history_size=10, line_search_fn="strong_wolfe")
    assert minimise(optimizer, rosenbrock, 1) == pytest.approx([optimize.rosen(start)])
    best = optimize.minimize(optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B")
    np.testing.assert_allclose(x.detach().numpy(), best.x, atol=1e-3)
    assert optimizer.state[x]["func_evals"] < 1.5 * best.nfev


def test_the_line_search_backs_out_of_nan():
    x = torch.tensor([0.9], requires_grad=True)
    optimizer = torch.optim.LBFGS([x], lr=50, max_iter=50, line_search_fn="strong_wolfe")
    minimise(optimizer, lambda x: (4 * x - x.log()).sum(), 1)
    assert x.item() == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        # The points that PyTorch 2.14 reaches.
        ("LBFGS", {"max_iter": 2}, [-0.972791127, 0.966930011]),
        (
            "LBFGS",
            {"max_iter": 2, "max_eval": 20, "line_search_fn": "strong_wolfe"},
            [0.341842361, 0.099258274],
        ),
        ("Adamax", {"weight_decay": 0.1}, [-1.182601249, 1.017447338]),
        (
            "NAdam",
            {"weight_decay": 0.1, "decoupled_weight_decay": True},
            [-1.183694162, 1.012374597],
        ),
        ("RAdam", {"maximize": True}, [-30.419616302, -2.489567965]),
        ("Rprop", {}, [-1.035009152, 1.164990848]),
    ],
)
def test_optimizers_resume_and_end_where_pytorch_does(name, options, expected):
    kind, x = getattr(torch.optim, name), torch.tensor([-1.2, 1.0], dtype=torch.float64)
    first, second = (kind([x.requires_grad_()], **options) for _ in range(2))
    minimise(first, rosenbrock, 4)
    second.load_state_dict(first.state_dict())
    minimise(second, rosenbrock, 5)
    assert x.tolist() == pytest.approx(expected, rel=1e-6)
    assert "lr" in inspect.signature(kind).parameters


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (
            lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 1, 2),
            [1, 1, 0.5, 1, 0.5 + 8**-0.5],
        ),
        (lambda o: lr_scheduler.PolynomialLR(o, 2, 2), [1, 0.25, 0, 0, 0]),
        (lambda o: lr_scheduler.MultiplicativeLR(o, lambda step: step), [1, 1, 2, 6, 24]),
        (lambda o: lr_scheduler.CyclicLR(o, 1, 5, 1, 2, "triangular2"), [1, 5, 3, 1, 3]),
        (
            lambda o: lr_scheduler.ChainedScheduler([lr_scheduler.StepLR(o, n, n) for n in (2, 3)]),
            [1, 1, 2, 6, 12],
        ),
    ],
)
def test_schedules(make, expected):
    schedule = make(torch.optim.Adam([torch.zeros(1)], 1.0))
    for rate in expected:
        assert schedule.get_last_lr() == pytest.approx([rate])
        schedule.load_state_dict(pickle.loads(pickle.dumps(schedule.state_dict())))
        schedule.step()


def test_joined_datasets():
    assert list(data.ChainDataset([[1], [2]]) + data.ChainDataset([[3]])) == [1, 2, 3]
    assert data.StackDataset(x=[1, 2], y="ab")[1] == {"x": 2, "y": "b"}
    with pytest.raises(ValueError, match="one size"):
        data.StackDataset([1, 2], [3])


def test_older_spellings():
    x = torch.ones(2)
    wrapped = torch.autograd.Variable(x, requires_grad=True)
    assert wrapped.is_leaf and wrapped.requires_grad and not x.requires_grad
    assert isinstance(x, torch.autograd.Variable)
    assert F.threshold_(x, 1, 5) is x and wrapped.tolist() == [5, 5]
    bags = nn.EmbeddingBag.from_pretrained(torch.eye(2), mode="sum")
    assert bags(torch.tensor([[1, 1, 0]])).tolist() == [[1, 2]] and not bags.weight.requires_grad


def test_sparse_initialisation():
    assert (nn.init.sparse_(nn.Linear(3, 10).weight, 0.25) == 0).sum(0).tolist() == [3, 3, 3]
