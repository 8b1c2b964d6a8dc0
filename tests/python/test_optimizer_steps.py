"""The fused steps against their composites. test_optim.py holds both to the formulas."""

import numpy as np
import pytest

import sampan as torch
from sampan import optim

OPTIMIZERS = [
    lambda p: optim.SGD(p, 0.1),
    lambda p: optim.SGD(p, 0.1, momentum=0.9, dampening=0.2, weight_decay=0.1),
    lambda p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True, maximize=True),
    lambda p: optim.Adam(p, 0.1, (0.8, 0.5), 0.01, 0.2, amsgrad=True, maximize=True),
    lambda p: optim.AdamW(p, 0.1),
    lambda p: optim.Adadelta(p, 0.5, 0.8, 0.01, 0.1, maximize=True),
]
LAYOUTS = {
    "contiguous": lambda t: t,
    "transposed": lambda t: t.t().contiguous().t(),
    "strided": lambda t: torch.stack([t, t], -1)[..., 1],
}


def train(make, dtype, layout="contiguous"):
    rng = np.random.default_rng(0)
    start, *grads = torch.tensor(rng.standard_normal((5, 131, 301))).bfloat16().to(dtype)
    param = LAYOUTS[layout](start.clone()).requires_grad_()
    optimizer = make([param])
    for grad in grads:
        param.grad = LAYOUTS[layout](grad)
        optimizer.step()
    return param.detach().double().numpy()


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_every_dtype_and_layout_follows_the_composite(make):
    with torch.backends.primitives_only():
        expected = train(make, torch.float64)
    for dtype in torch.float64, torch.float32, torch.bfloat16:
        tolerance = 4 * torch.finfo(dtype).eps * np.abs(expected).max()
        for layout in LAYOUTS:
            np.testing.assert_allclose(train(make, dtype, layout), expected, 0, tolerance)


def test_an_idle_moment_ends_at_zero_and_not_subnormal():
    param = torch.ones(3, requires_grad=True)
    optimizer = optim.Adam([param])
    for step in range(1000):
        param.grad = torch.full((3,), float(step == 0))
        optimizer.step()
    assert optimizer.state[param]["exp_avg"].tolist() == [0, 0, 0]


def test_a_step_spoils_a_saved_parameter():
    param = torch.ones(3, requires_grad=True)
    loss = param.square().sum()
    param.grad = torch.ones(3)
    optim.AdamW([param]).step()
    with pytest.raises(RuntimeError):
        loss.backward()


def test_state_of_another_shape_is_refused():
    param = torch.ones(3, requires_grad=True)
    param.grad = torch.ones(3)
    optimizer = optim.Adam([param])
    optimizer.step()
    optimizer.state[param]["exp_avg"] = torch.zeros(2)
    with pytest.raises(RuntimeError, match=r"\[3\].*\[2\]"):
        optimizer.step()
