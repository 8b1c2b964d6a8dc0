"""Optimizers and schedules against their formulas."""

import copy
import io
import math
from collections import defaultdict

import numpy as np
import pytest

import sampan as torch
from sampan import nn, optim
from sampan.optim import lr_scheduler as schedules


def sgd(p, g, s, t):
    g = g + 0.2 * p
    s["b"] = g if t == 1 else 0.9 * s["b"] + 0.7 * g
    return p - 0.1 * s["b"]


def nesterov_ascent(p, g, s, t):
    s["b"] = 0.9 * s["b"] + g
    return p + 0.1 * (g + 0.9 * s["b"])


def amsgrad(p, g, s, t):
    g = g + 0.2 * p
    s["m"], s["v"] = 0.8 * s["m"] + 0.2 * g, 0.5 * s["v"] + 0.5 * g * g
    s["top"] = np.maximum(s["top"], s["v"])
    return p - 0.1 * s["m"] / (1 - 0.8**t) / (np.sqrt(s["top"] / (1 - 0.5**t)) + 0.01)


def adamw(p, g, s, t):
    s["m"], s["v"] = 0.9 * s["m"] + 0.1 * g, 0.999 * s["v"] + 0.001 * g * g
    return p * 0.999 - 0.1 * s["m"] / (1 - 0.9**t) / (np.sqrt(s["v"] / (1 - 0.999**t)) + 1e-8)


def adadelta(p, g, s, t):
    s["v"] = 0.9 * s["v"] + 0.1 * g * g
    delta = g * np.sqrt((s["u"] + 1e-6) / (s["v"] + 1e-6))
    s["u"] = 0.9 * s["u"] + 0.1 * delta**2
    return p - 0.1 * delta


def rmsprop(p, g, s, t):
    s["m"], s["v"] = 0.99 * s["m"] + 0.01 * g, 0.99 * s["v"] + 0.01 * g * g
    s["b"] = 0.5 * s["b"] + g / (np.sqrt(s["v"] - s["m"] ** 2) + 1e-8)
    return p - 0.1 * s["b"]


def adagrad(p, g, s, t):
    s["v"] = s["v"] + g * g
    return p - 0.1 / (1 + 0.3 * (t - 1)) * g / (np.sqrt(s["v"] + 2) + 1e-10)


CASES = [
    ("SGD", {}, lambda p, g, s, t: p - 0.1 * g),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.2}, sgd),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}, nesterov_ascent),
    ("Adam", {"betas": (0.8, 0.5), "eps": 0.01, "weight_decay": 0.2, "amsgrad": True}, amsgrad),
    ("AdamW", {}, adamw),
    ("Adadelta", {}, adadelta),
    ("RMSprop", {"centered": True, "momentum": 0.5}, rmsprop),
    ("Adagrad", {"lr_decay": 0.3, "initial_accumulator_value": 2}, adagrad),
]


def through_a_file(state, writer=torch, reader=torch):
    file = io.BytesIO()
    writer.save(state, file)
    file.seek(0)
    return reader.load(file)


def follow_the_formula(name, options, update, frameworks):
    """Take each step with a new optimizer that has only the last one's saved state."""
    rng = np.random.default_rng(0)
    want, memory, previous = rng.standard_normal(5), defaultdict(float), None
    for t, framework in enumerate(frameworks, start=1):
        param = framework.tensor(want, requires_grad=True)
        unused = framework.ones(1, requires_grad=True)
        kind = getattr(framework.optim, name)
        optimizer = kind([param, unused]) if previous else kind([param, unused], lr=0.1, **options)
        if previous:
            optimizer.load_state_dict(through_a_file(*previous, framework))
        grad = rng.standard_normal(5)
        param.grad = framework.tensor(grad)
        optimizer.step()
        want = update(want, grad, memory, t)
        np.testing.assert_allclose(param.detach().numpy(), want, rtol=1e-12)
        assert unused.item() == 1
        previous = (optimizer.state_dict(), framework)


@pytest.mark.parametrize(("name", "options", "update"), CASES)
def test_steps_and_state(name, options, update):
    follow_the_formula(name, options, update, [torch] * 5)


@pytest.mark.parametrize(("name", "options", "update"), CASES)
def test_state_crosses_to_pytorch_and_back(name, options, update):
    follow_the_formula(name, options, update, [torch, pytest.importorskip("torch")] * 2)


def test_groups_closure_and_zero_grad():
    a, b = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))
    optimizer = optim.SGD([{"params": a}, {"params": [b], "lr": 0.25}], lr=0.5)

    def closure():
        loss = (a + b).sum()
        loss.backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure).item() == 2
    assert (a.item(), b.item()) == (0.5, 0.75)
    optimizer.zero_grad(set_to_none=False)
    assert a.grad.item() == 0
    optimizer.zero_grad()
    assert a.grad is None


def test_loaded_and_copied_state_is_not_shared():
    param = nn.Parameter(torch.ones(1))
    param.grad = torch.ones(1)
    first, second = optim.Adam([param]), optim.Adam([param])
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    copy.deepcopy(first).step()
    assert (first.state[param]["step"].item(), second.state[param]["step"].item()) == (1, 2)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda p: optim.SGD([])),
        (TypeError, lambda p: optim.SGD(p)),
        (TypeError, lambda p: optim.SGD([1.0])),
        (ValueError, lambda p: optim.SGD([p * 2])),
        (ValueError, lambda p: optim.SGD([{"params": p}, {"params": p}])),
        (ValueError, lambda p: optim.SGD([p], lr=math.nan)),
        (ValueError, lambda p: optim.SGD([p], nesterov=True)),
        (ValueError, lambda p: optim.Adam([p], betas=(0.9, 1.0))),
        (ValueError, lambda p: optim.Adam([{"params": p, "eps": -1}])),
        (NotImplementedError, lambda p: optim.Adam([p], differentiable=True)),
        (ValueError, lambda p: optim.SGD([p]).load_state_dict({"state": {}, "param_groups": []})),
    ],
)
def test_bad_arguments_raise(error, call):
    with pytest.raises(error):
        call(nn.Parameter(torch.ones(1)))


def cosine(period):
    return lambda t: (1 + math.cos(math.pi * t / period)) / 2


def warm_then_cosine(o):
    phases = [schedules.LinearLR(o, 0.25, total_iters=3), schedules.CosineAnnealingLR(o, 9)]
    return schedules.SequentialLR(o, phases, [3])


@pytest.mark.parametrize(
    ("make", "rate"),
    [
        (lambda o: schedules.StepLR(o, 3, 0.5), lambda t: 0.5 ** (t // 3)),
        (lambda o: schedules.MultiStepLR(o, [2, 5, 5]), lambda t: 0.1 ** ((t >= 2) + 2 * (t >= 5))),
        (lambda o: schedules.ExponentialLR(o, 0.9), lambda t: 0.9**t),
        (lambda o: schedules.ConstantLR(o, 0.5, 4), lambda t: 0.5 if t < 4 else 1),
        (lambda o: schedules.LinearLR(o, 1, 0, 8), lambda t: max(0, 1 - t / 8)),
        (lambda o: schedules.LambdaLR(o, lambda t: 1 / (t + 1)), lambda t: 1 / (t + 1)),
        (lambda o: schedules.CosineAnnealingLR(o, 4, 0.2), lambda t: 0.2 + 0.8 * cosine(4)(t)),
        (warm_then_cosine, lambda t: (t + 1) / 4 if t < 3 else cosine(9)(t - 3)),
        (
            lambda o: schedules.OneCycleLR(
                o, 5, 12, pct_start=0.25, div_factor=5, final_div_factor=1
            ),
            lambda t: 5 - 4 * cosine(2)(t) if t <= 2 else 1 + 4 * cosine(9)(t - 2),
        ),
    ],
)
def test_schedule_follows_its_formula_across_a_resume(make, rate):
    def start():
        optimizer = optim.SGD([torch.ones(1)], lr=1.0)
        return optimizer, make(optimizer)

    optimizer, schedule = start()
    for t in range(12):
        assert schedule.get_last_lr() == [optimizer.param_groups[0]["lr"]]
        assert schedule.get_last_lr()[0] == pytest.approx(rate(t), abs=1e-12)
        schedule.step()
        if t == 5:
            saved = through_a_file([optimizer.state_dict(), schedule.state_dict()])
            optimizer, schedule = start()
            optimizer.load_state_dict(saved[0])
            schedule.load_state_dict(saved[1])


def test_plateau_waits_cools_down_and_stops_at_the_floor():
    optimizer = optim.SGD([torch.ones(1)], lr=8.0)
    schedule = schedules.ReduceLROnPlateau(optimizer, factor=0.5, patience=1, cooldown=1, min_lr=3)
    rates = []
    for loss in [-1, -2, -2, -2, -2, -2, -2, -2, -2, -2]:
        schedule.step(loss)
        rates += schedule.get_last_lr()
    assert rates == [8, 8, 8, 4, 4, 4, 3, 3, 3, 3]


def trained(name, start, gradients, **options):
    parameter = torch.tensor(start, requires_grad=True)
    optimizer = getattr(optim, name)([parameter], lr=0.1, **options)
    for gradient in gradients:
        parameter.grad = torch.tensor(gradient)
        optimizer.step()
    return parameter.detach().numpy(), optimizer.state[parameter]


def test_asgd_averages_from_t0_on():
    gradients, p, path = np.random.default_rng(0).normal(size=(5, 3)), np.ones(3), []
    for t, g in enumerate(gradients):
        rate = 0.1 / (1 + 0.5 * 0.1 * t) ** 0.75
        path.append(p := p * (1 - 0.5 * rate) - rate * g)
    found, state = trained("ASGD", np.ones(3), gradients, lambd=0.5, t0=1)
    np.testing.assert_allclose([found, state["ax"]], [p, np.mean(path[2:], 0)], 1e-6)


def test_adafactor_steps_by_the_sign_of_a_gradient_of_rank_one():
    gradient = np.outer([1.0, -2], [3, -4, 5])
    found, state = trained("Adafactor", np.full((2, 3), 3.0), [gradient], weight_decay=1)
    np.testing.assert_allclose(found, 3 * 0.9 - 0.1 * 3 * np.sign(gradient))
    assert (state["row_var"].shape, state["col_var"].shape) == ((2, 1), (1, 3))


def test_muon_keeps_the_singular_vectors_and_evens_out_the_values():
    gradient = np.random.default_rng(0).normal(size=(8, 2)) * [1, 9]
    u, _, vh = np.linalg.svd(gradient, full_matrices=False)
    step = u.T @ trained("Muon", np.zeros((8, 2)), [gradient])[0] @ vh.T / (-0.1 * 2)
    np.testing.assert_allclose(step, np.eye(2), atol=0.35)


def test_sparse_adam_leaves_other_rows_alone():
    gradients = np.array([[[1.0, 2], [3, 0]], [[2, -1], [0, 0]]])
    found = trained("SparseAdam", np.ones((2, 2)), gradients)[0]
    np.testing.assert_allclose(found[0], trained("Adam", np.ones(2), gradients[:, 0])[0], 1e-6)
    np.testing.assert_allclose(found[1], [0.9, 1], 1e-6)


def test_hooks_run_once_for_a_subclass():
    class Mine(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, seen = Mine([torch.zeros(1)]), []
    optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 7}))
    with optimizer.register_step_post_hook(lambda *_: seen.append("step")):
        assert optimizer.step() == 7
    optimizer.step()
    optimizer.register_state_dict_post_hook(lambda o, state: state | {"extra": "loaded"})
    optimizer.register_load_state_dict_pre_hook(lambda o, state: seen.append(state["extra"]))
    optimizer.load_state_dict(optimizer.state_dict())
    assert seen == ["step", "loaded"]
    assert copy.deepcopy(optimizer).step() is None


def test_weight_averaging():
    swa, model = optim.swa_utils, nn.BatchNorm1d(1)
    mean = swa.AveragedModel(model)
    moving = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.5))
    for value in 1, 3, 8:
        nn.init.constant_(model.weight, value)
        for average in mean, moving:
            average.update_parameters(model)
    assert (mean.module.weight.item(), moving.module.weight.item()) == (4, 5)
    swa.update_bn([torch.tensor([[0.0], [2]]), torch.tensor([[4.0], [6]])], mean)
    assert (mean.module.running_mean.item(), mean.module.momentum) == (3, 0.1)
    schedule, rates = swa.SWALR(optim.SGD(model.parameters(), lr=1), 0.2, 4, "linear"), []
    for _ in range(6):
        rates += schedule.get_last_lr()
        schedule.step()
    assert rates == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0.2])
