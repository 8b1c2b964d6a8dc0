import numpy as np
import pytest

import sampan as torch
from sampan import nn
from sampan.nn.quantization import QuantizedLinear, quantize
from test_products import on_any_threads


def layer_of(weight, **options):
    layer = nn.Linear(weight.shape[1], weight.shape[0], **options)
    layer.weight.data.copy_(torch.tensor(weight))
    return layer


@pytest.mark.parametrize(("bits", "group_size"), [(8, None), (8, 32), (4, None), (4, 96)])
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (7, 100), (130, 192), (1501, 257)])
def test_the_product_is_that_of_the_dequantized_weight(bits, group_size, outputs, inputs):
    rng = np.random.default_rng(0)
    layer = layer_of(rng.standard_normal((outputs, inputs)))
    quantize(layer, bits, group_size=group_size)
    weight, bias = (t.detach().double().numpy() for t in (layer.weight, layer.bias))
    for rows in 1, 2, 5, 10, 11, 800:
        x = rng.standard_normal((rows, inputs), np.float32)
        (y,) = on_any_threads(lambda x=x: [layer(torch.tensor(x))])
        bound = 8 * np.finfo(np.float32).eps * (np.abs(x) @ np.abs(weight.T) + np.abs(bias))
        assert (np.abs(y - x @ weight.T - bias) <= bound).all()


def test_eight_bits_miss_by_half_a_step():
    weight = np.random.default_rng(0).standard_normal((50, 70)) * np.logspace(-20, 20, 50)[:, None]
    weight[3] = 0
    miss = np.abs(quantize(layer_of(weight)).weight.numpy() - weight)
    assert (miss <= np.abs(weight).max(1, keepdims=True) / 127 * 0.5001).all()


def test_four_bits_beat_plain_rounding():
    groups = np.random.default_rng(0).standard_normal((64, 4, 32))
    step = np.abs(groups).max(2, keepdims=True) / 7
    plain = np.mean((np.round(groups / step) * step - groups) ** 2)
    weight = groups.reshape(64, 128)
    assert np.mean((quantize(layer_of(weight), 4).weight.numpy() - weight) ** 2) < 0.8 * plain


def test_the_stored_form():
    """Checkpoints hold these bytes."""
    layer = quantize(nn.Linear(18, 1, bias=False), 4)
    codes = torch.tensor([[[0x21, -0x71] + [0] * 14]], dtype=torch.int8)
    layer.load_state_dict({"codes": codes, "scales": torch.tensor([[0.5]])})
    assert layer.weight.tolist() == [[0.5, -0.5] + [0] * 14 + [1, -4]]


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_spoils_only_its_row(bits, value):
    weight = np.ones((3, 40))
    weight[1, 5] = value
    output = quantize(layer_of(weight), bits)(torch.ones(40))
    assert output.isfinite().tolist() == [True, False, True]


def test_a_model_keeps_its_hooks_and_what_is_skipped():
    torch.manual_seed(0)
    model = nn.Sequential(nn.TransformerEncoderLayer(32, 2, 64), nn.Linear(32, 5)).eval()
    x, calls = torch.randn(6, 2, 32), []
    model[0].linear1.register_forward_hook(lambda *_: calls.append(1))
    before = model(x)
    assert quantize(model, skip=["1"]) is model
    assert [type(model[0].linear1), type(model[1])] == [QuantizedLinear, nn.Linear]
    assert torch.allclose(model(x), before, atol=0.02)
    assert torch.allclose(torch.compile(model)(x), model(x), atol=1e-5)
    assert len(calls) == 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bits": 2}, ValueError, "4 or 8, but it is 2"),
        ({"group_size": 48}, ValueError, "multiple of 32, but it is 48"),
        ({"skip": ["head"]}, AttributeError, "head"),
        ({"skip": ["0"]}, ValueError, "no Linear layer"),
    ],
)
def test_a_refusal_changes_nothing(options, error, message):
    model = nn.Sequential(nn.Linear(4, 4))
    with pytest.raises(error, match=message):
        quantize(model, **options)
    assert type(model[0]) is nn.Linear


def test_padding_does_not_hide_a_wrong_width():
    with pytest.raises(RuntimeError, match=r"expected 20 features.*\[2, 21\]"):
        quantize(nn.Linear(20, 3))(torch.ones(2, 21))
