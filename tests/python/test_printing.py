"""How tensors print."""

import math

import numpy as np
import pytest

import sampan as torch


@pytest.fixture(autouse=True)
def _default_options():
    yield
    torch.set_printoptions(profile="default")


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.tensor(3), "tensor(3)"),
        (lambda: torch.tensor([True, False]), "tensor([ True, False])"),
        (lambda: torch.tensor([1.0, -20.0, math.nan]), "tensor([  1., -20.,  nan])"),
        (
            lambda: torch.tensor([0.5, -math.inf]).double(),
            "tensor([0.5000,   -inf], dtype=sampan.float64)",
        ),
        (lambda: torch.tensor([1e-5, 0]), "tensor([1.0000e-05, 0.0000e+00])"),
        (lambda: torch.arange(4).view(2, 1, 2), "tensor([[[0, 1]],\n\n        [[2, 3]]])"),
        (lambda: torch.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: torch.empty(0, 2).long(), "tensor([], size=(0, 2), dtype=sampan.int64)"),
        (lambda: torch.empty(2, device="meta"), "tensor(..., device='meta', size=(2,))"),
        (lambda: torch.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<MulBackward0>)"),
        (
            lambda: torch.nn.Parameter(torch.ones(1)),
            "Parameter containing:\ntensor([1.], requires_grad=True)",
        ),
    ],
)
def test_text(make, text):
    assert repr(make()) == text


def test_options():
    torch.set_printoptions(precision=1, threshold=4, edgeitems=1, linewidth=20, sci_mode=False)
    assert repr(torch.linspace(0.5, 5000, 5)) == "tensor([   0.5,\n         ...,\n        5000.0])"
    with pytest.raises(ValueError, match="precision"):
        torch.set_printoptions(precision=-1)


@pytest.mark.parametrize("shape", [(), (9,), (40,), (3, 17), (2, 2, 3), (50, 50), (7, 2, 100)])
@pytest.mark.parametrize("scale", [1e-6, 1, 300, 1e9])
@pytest.mark.parametrize("whole", [False, True])
def test_matches_pytorch(shape, scale, whole):
    peer = pytest.importorskip("torch")
    values = np.random.default_rng(0).standard_normal(shape) * scale
    values = np.asarray(values.round() if whole else values, np.float32)
    ours, theirs = (f.tensor(values, requires_grad=True) for f in (torch, peer))
    assert repr(ours) == repr(theirs)
