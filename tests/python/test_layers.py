"""Layers pass their settings on to the functions, and start from the right values."""

import math

import numpy as np
import pytest
import scipy.stats

import sampan as torch
from sampan import nn
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


LAYERS = [
    (lambda: nn.Linear(6, 2), 3, lambda m, x: x @ m.weight.T + m.bias),
    (
        lambda: nn.Conv1d(4, 2, 3, 2, 1, 2, 2),
        3,
        lambda m, x: F.conv1d(x, m.weight, m.bias, stride=2, padding=1, dilation=2, groups=2),
    ),
    (
        lambda: nn.Conv2d(4, 2, (2, 3), padding="same", padding_mode="reflect"),
        4,
        lambda m, x: F.conv2d(F.pad(x, (1, 1, 0, 1), "reflect"), m.weight, m.bias),
    ),
    (
        lambda: nn.Conv3d(4, 2, 3, padding="same", bias=False),
        5,
        lambda m, x: F.conv3d(x, m.weight, padding=1),
    ),
    (
        lambda: nn.ConvTranspose2d(4, 6, 3, 3, 1, 2, 2),
        4,
        lambda m, x: F.conv_transpose2d(
            x, m.weight, m.bias, stride=3, padding=1, output_padding=2, groups=2
        ),
    ),
    (lambda: nn.MaxPool1d(2), 3, lambda m, x: x.view(2, 4, 3, 2).amax(3)),
    (
        lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
        4,
        lambda m, x: F.max_pool2d(x, 3, 2, ceil_mode=True),
    ),
    (lambda: nn.AvgPool1d(3), 3, lambda m, x: x.view(2, 4, 2, 3).mean(3)),
    (lambda: nn.AvgPool2d(6, divisor_override=1), 4, lambda m, x: x.sum((2, 3), keepdim=True)),
    (
        lambda: nn.AvgPool3d(3, 1, 1, False, False),
        5,
        lambda m, x: F.avg_pool3d(x, 3, 1, 1, count_include_pad=False),
    ),
    (lambda: nn.AdaptiveAvgPool1d(1), 3, lambda m, x: x.mean(2, keepdim=True)),
    (lambda: nn.AdaptiveAvgPool2d((None, 1)), 4, lambda m, x: x.mean(3, keepdim=True)),
    (lambda: nn.LayerNorm(6, 0.5), 3, lambda m, x: standardised(x, (2,), 0.5)),
    (lambda: nn.GroupNorm(4, 4, 0.5), 3, lambda m, x: standardised(x, (2,), 0.5)),
    (lambda: nn.BatchNorm2d(4, 0.5), 4, lambda m, x: standardised(x, (0, 2, 3), 0.5)),
    (lambda: nn.RMSNorm(6, 0.5), 3, lambda m, x: x / ((x * x).mean(2, keepdim=True) + 0.5).sqrt()),
    (nn.Flatten, 4, lambda m, x: x.view(2, -1)),
    (lambda: nn.Unflatten(1, (2, 2)), 3, lambda m, x: x.view(2, 2, 2, 6)),
    (lambda: nn.Dropout(1.0), 3, lambda m, x: x * 0),
    (lambda: nn.Dropout2d().eval(), 4, lambda m, x: x),
    (nn.ReLU, 3, lambda m, x: x.clamp(min=0)),
    (nn.ReLU6, 3, lambda m, x: x.clamp(0, 6)),
    (lambda: nn.LeakyReLU(0.5), 3, lambda m, x: torch.where(x > 0, x, x / 2)),
    (lambda: nn.ELU(2.0), 3, lambda m, x: torch.where(x > 0, x, 2 * x.exp() - 2)),
    (lambda: nn.GELU("tanh"), 3, lambda m, x: F.gelu(x, approximate="tanh")),
    (nn.SiLU, 3, lambda m, x: x * x.sigmoid()),
    (nn.Mish, 3, lambda m, x: x * (1 + x.exp()).log().tanh()),
    (lambda: nn.Softplus(2.0), 3, lambda m, x: (1 + (2 * x).exp()).log() / 2),
    (nn.LogSigmoid, 3, lambda m, x: x.sigmoid().log()),
    (lambda: nn.Softmax(1), 3, lambda m, x: x.exp() / x.exp().sum(1, keepdim=True)),
    (lambda: nn.LogSoftmax(1), 3, lambda m, x: x - x.exp().sum(1, keepdim=True).log()),
]


def standardised(x, dims, eps):
    centred = x - x.mean(dims, keepdim=True)
    return centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt()


def assert_close(got, want):
    np.testing.assert_allclose(got.detach().numpy(), want.detach().numpy(), 1e-8, 1e-8, strict=True)


@pytest.mark.parametrize(("make", "rank", "reference"), LAYERS)
def test_layer(make, rank, reference):
    layer, x = make().double(), 3 * torch.randn((2, 4, 6, 6, 6)[:rank], dtype=torch.float64)
    assert_close(layer(x), reference(layer, x))


def test_losses():
    x, w = torch.randn(4, 3).double(), torch.rand(3).double()
    y, labels = torch.rand(4, 3).double(), torch.tensor([0, 2, 1, 2])
    p, log_p = x.sigmoid(), x.log_softmax(1)
    assert_close(nn.MSELoss(size_average=False)(x, y), ((x - y) ** 2).sum())
    assert_close(nn.L1Loss(reduce=False)(x, y), (x - y).abs())
    assert_close(nn.SmoothL1Loss(beta=50.0)(x, y), ((x - y) ** 2).mean() / 100)
    picked = -(w[0] * log_p[0, 0] + w[1] * log_p[2, 1])
    assert_close(nn.NLLLoss(w, ignore_index=2, reduction="sum")(log_p, labels), picked)
    assert_close(nn.CrossEntropyLoss(w, ignore_index=2)(x, labels), picked / w[:2].sum())
    assert_close(nn.CrossEntropyLoss(label_smoothing=1.0)(x, labels), -log_p.mean())
    positive, negative = -y * p.log(), (y - 1) * (1 - p).log()
    assert_close(nn.BCELoss(w)(p, y), (w * (positive + negative)).mean())
    assert_close(nn.BCEWithLogitsLoss(pos_weight=w)(x, y), (w * positive + negative).mean())


def test_batch_norm_tracks_statistics_only_in_training():
    layer, batches = nn.BatchNorm1d(2, momentum=None).double(), torch.randn(3, 5, 2).double()
    for batch in batches:
        layer(batch)
    x = batches[0]
    mean, var = batches.mean((0, 1)), batches.var(1).mean(0)
    assert_close(layer.eval()(x), (x - mean) / (var + 1e-5).sqrt())
    assert layer.num_batches_tracked.item() == 3
    untracked = nn.BatchNorm1d(2, affine=False, track_running_stats=False).eval()
    assert_close(untracked(x), standardised(x, (0,), 1e-5))


def test_embedding_padding_row_stays_zero():
    layer = nn.Embedding(3, 2, padding_idx=-1)
    layer(torch.tensor([2, 0, 0])).sum().backward()
    assert layer.weight[2].tolist() == [0, 0]
    assert layer.weight.grad[:, 0].tolist() == [2, 0, 0]
    assert not nn.Embedding.from_pretrained(torch.ones(3, 2)).weight.requires_grad


def test_transposed_convolution_reaches_a_requested_size():
    layer, x = nn.ConvTranspose1d(1, 1, 3, stride=2), torch.ones(1, 1, 4)
    assert layer(x, output_size=[10]).shape == (1, 1, 10)
    with pytest.raises(ValueError, match="11"):
        layer(x, output_size=[11])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2d(3, 4, 1, groups=2),
        lambda: nn.Conv2d(1, 1, 3, stride=2, padding="same"),
        lambda: nn.Conv2d(1, 1, 3, padding_mode="mirror"),
        lambda: nn.GroupNorm(3, 4),
        lambda: nn.Dropout(1.5),
        lambda: nn.BatchNorm2d(3)(torch.ones(2, 3)),
        lambda: nn.init.xavier_uniform_(torch.ones(3)),
        lambda: nn.init.kaiming_normal_(torch.ones(3, 3), mode="fan"),
    ],
)
def test_bad_settings_raise(make):
    with pytest.raises(ValueError, match=r"\w"):
        make()


def uniform(bound):
    return scipy.stats.uniform(-bound, 2 * bound)


@pytest.mark.parametrize(
    ("fill", "law"),
    [
        (lambda t: nn.Conv1d(20, 50, 10).weight, uniform(200**-0.5)),
        (nn.init.xavier_uniform_, uniform((6 / 700) ** 0.5)),
        (lambda t: nn.init.xavier_normal_(t, 2), scipy.stats.norm(0, 2 * (2 / 700) ** 0.5)),
        (lambda t: nn.init.kaiming_uniform_(t, a=1), uniform((3 / 200) ** 0.5)),
        (
            lambda t: nn.init.kaiming_normal_(t, mode="fan_out"),
            scipy.stats.norm(0, (2 / 500) ** 0.5),
        ),
        *(
            (
                lambda t, a=a, b=b: nn.init.trunc_normal_(t, 1, 2, 1 + 2 * a, 1 + 2 * b),
                scipy.stats.truncnorm(a, b, 1, 2),
            )
            for a, b in [(-2, 2), (-0.5, 1), (0, 3), (9, 9.1), (-math.inf, -12)]
        ),
    ],
)
def test_initial_values_follow_their_law(fill, law):
    values = fill(nn.Parameter(torch.empty(50, 20, 10))).detach().numpy().ravel()
    assert scipy.stats.kstest(values, law.cdf).pvalue > 1e-3


def test_structured_initial_values():
    wide = nn.init.orthogonal_(torch.empty(3, 5).double(), gain=2)
    assert_close(wide @ wide.T, 4 * nn.init.eye_(torch.empty(3, 3).double()))
    x = torch.randn(1, 4, 5, 5).double()
    weight = nn.init.dirac_(torch.empty(4, 2, 3, 3).double(), groups=2)
    assert_close(F.conv2d(x, weight, padding=1, groups=2), x)


def test_gradient_clipping():
    a, b, unused = (nn.Parameter(torch.zeros(1)) for _ in range(3))
    a.grad, b.grad = torch.tensor([3.0]), torch.tensor([-4.0])
    assert nn.utils.clip_grad_norm_([a, b, unused], 9, "inf").item() == 4
    assert nn.utils.clip_grad_norm_([a, b, unused], 1).item() == 5
    assert [a.grad.item(), b.grad.item()] == pytest.approx([0.6, -0.8])
    nn.utils.clip_grad_value_(b, 0.5)
    assert b.grad.item() == -0.5
    a.grad.fill_(math.nan)
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(a, 1, error_if_nonfinite=True)


def test_parameters_as_a_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(torch.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
