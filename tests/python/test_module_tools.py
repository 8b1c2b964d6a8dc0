"""Lazy layers, hooks on state, pruning, and the other helpers of `nn.utils`."""

import copy
import pickle

import numpy as np
import pytest

import sampan as torch
from sampan import nn
from sampan.nn.utils import parametrizations, prune
from sampan.testing import assert_close


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Linear", (3,), (2, 4)),
        ("Conv2d", (6, 3, 1, 0, 1, 2), (2, 4, 5, 5)),
        ("ConvTranspose1d", (6, 3), (4, 5)),
        ("BatchNorm2d", (), (2, 4, 3, 3)),
        ("InstanceNorm1d", (1e-5, 0.1, True, True), (4, 5)),
    ],
)
def test_a_lazy_layer_becomes_the_plain_one(name, arguments, shape):
    lazy, x = getattr(nn, f"Lazy{name}")(*arguments).double(), torch.randn(shape).double()
    plain, loaded = getattr(nn, name)(4, *arguments).double(), pickle.loads(pickle.dumps(lazy))
    weight, _ = lazy.weight, copy.deepcopy(lazy).load_state_dict(lazy.state_dict())
    with pytest.raises(ValueError, match="call its module"):
        weight.numel()
    assert lazy(x).isfinite().all()
    assert (type(lazy), repr(lazy), type(weight)) == (type(plain), repr(plain), nn.Parameter)
    assert lazy.weight is weight
    loaded.load_state_dict(plain.state_dict())
    assert_close(loaded(x), plain(x))
    plain.load_state_dict(lazy.state_dict())


def test_state_dict_hooks_rename_a_key():
    def save(module, state, prefix, metadata):
        state[prefix + "old"] = state.pop(prefix + "weight")

    def load(module, state, prefix, *rest):
        state[prefix + "weight"] = state.pop(prefix + "old") * 2

    model = nn.Sequential(layer := nn.Linear(1, 1))
    layer.register_state_dict_post_hook(save)
    layer.register_load_state_dict_pre_hook(load)
    model.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.clear())
    state = copy.deepcopy(model.state_dict())
    del state["0.bias"]
    model.load_state_dict(state)
    assert_close(layer.weight, state["0.old"] * 2)


def test_the_older_backward_hook_allows_writes():
    relu, x = nn.ReLU(inplace=True), torch.tensor([-1.0, 2.0, 3.0], requires_grad=True)
    relu.register_backward_hook(lambda module, inputs, outputs: (inputs[0].clamp(min=0),))
    y = relu(given := x * 1).mul_(torch.tensor([1.0, -1.0, 2.0]))
    y.sum().backward()
    assert given.tolist() == [0, 2, 3]
    assert x.grad.tolist() == [0, 0, 2]


def test_pruning():
    layer = nn.Linear(4, 3)
    layer.weight.data = torch.arange(1.0, 13).view(3, 4)
    original = layer.weight
    prune.l1_unstructured(layer, "weight", 2)
    prune.l1_unstructured(layer, "weight", 0.1)
    prune.ln_structured(layer, "weight", 1, n=2, dim=1)
    kept = [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 1]]
    assert list(layer.state_dict()) == ["bias", "weight_orig", "weight_mask"]
    layer(torch.ones(4)).sum().backward()
    assert layer.weight_mask.tolist() == original.grad.tolist() == kept
    other = nn.Linear(2, 1)
    other.weight.data = torch.tensor([[0.5, 20.0]])
    prune.global_unstructured(
        [(layer, "weight"), (other, "weight")], prune.L1Unstructured, amount=2
    )
    assert (other.weight.tolist(), layer.weight[0].tolist()) == ([[0, 20]], [0] * 4)
    assert prune.remove(layer, "weight").weight is original
    assert not prune.is_pruned(layer)
    assert prune.random_structured(layer, "weight", 2, 0).weight_mask.sum() == 4
    with pytest.raises(ValueError, match="cannot prune 9 of 3"):
        prune.random_unstructured(layer, "bias", 9)


@pytest.mark.parametrize("trivialize", [True, False])
@pytest.mark.parametrize("method", ["matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_an_orthogonal_weight_stays_so(shape, method, trivialize):
    layer = nn.Linear(*shape).double()
    parametrizations.orthogonal(layer, orthogonal_map=method, use_trivialization=trivialize)
    before = layer.weight.detach()
    layer.weight.sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.1).step()
    assert layer.weight.sum() < before.sum()
    np.testing.assert_allclose(np.linalg.svdvals(layer.weight.detach().numpy()), 1)
    if trivialize or method == "householder":
        layer.weight = before
        assert_close(layer.weight, before)


def test_adaptive_softmax_is_a_distribution():
    layer, x = nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 6], 2.0), torch.randn(10, 8)
    logs, (chosen, loss) = layer.log_prob(x), layer(x, torch.arange(10))
    assert_close(logs.exp().sum(1), torch.ones(10))
    assert_close([chosen, loss], [logs.diag(), -logs.diag().mean()])
    assert [tail[0].out_features for tail in layer.tail] == [4, 2]
    with pytest.raises(RuntimeError, match="from 0 to 9"):
        layer(x[0], torch.tensor(10))


def test_fusing_and_skipping_initialisation():
    conv, norm, x = nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), torch.randn(4, 2, 5)
    model = nn.Sequential(conv, norm)
    model(x)
    assert_close(model.eval()(x), nn.utils.fuse_conv_bn_eval(conv, norm)(x))
    state = torch.get_rng_state()
    assert nn.utils.skip_init(nn.Linear, 2, 3).weight.is_cpu
    assert state.equal(torch.get_rng_state())


def test_dual_tensors():
    from sampan.autograd import forward_ad

    x, direction = torch.randn(3, requires_grad=True), torch.randn(3)
    with forward_ad.dual_level():
        y = forward_ad.make_dual(x, direction).sin() * 2
        primal, tangent = forward_ad.unpack_dual(y)
        assert forward_ad.unpack_dual(x * 2).tangent is None
    assert_close([y, primal, tangent], [2 * x.sin(), 2 * x.sin(), 2 * x.cos() * direction])
    assert_close(torch.autograd.grad(tangent.sum(), x)[0], -2 * x.sin() * direction)
    with pytest.raises(RuntimeError, match="no dual level"):
        forward_ad.make_dual(x, direction)


def test_a_transformer_layer_loads_with_the_classes_that_pytorch_needs(tmp_path):
    layer, parts = torch.nn.TransformerEncoderLayer(4, 2, 8).eval(), torch.nn.modules
    trusted = [torch.nn.functional.relu, parts.activation.MultiheadAttention, parts.dropout.Dropout]
    trusted += [parts.linear.Linear, parts.linear.NonDynamicallyQuantizableLinear]
    trusted += [parts.normalization.LayerNorm, parts.transformer.TransformerEncoderLayer]
    with torch.serialization.safe_globals(trusted):
        torch.save(layer, tmp_path / "layer.pt")
        loaded = torch.load(tmp_path / "layer.pt")
    assert loaded(torch.eye(4)).equal(layer(torch.eye(4)))


def test_a_subclass_of_the_convolutions_base():
    class Own(torch.nn.modules.conv._ConvNd):
        def __init__(self, transposed):
            super().__init__(
                2, 6, (3, 1), (1, 1), (1, 0), (1, 1), transposed, (0, 0), 2, True, "zeros"
            )

    assert (Own(False).weight.shape, Own(True).weight.shape) == ((6, 1, 3, 1), (2, 3, 3, 1))
    assert list(Own(False)._reversed_padding_repeated_twice) == [0, 0, 1, 1]


def test_a_subclass_names_its_own_helpers_freely():
    class Own(torch.nn.Module):
        _register = _registry = _claim = _lookup = _add_hook = None

    model = Own()
    model.layer = torch.nn.Linear(1, 1)
    model.register_buffer("count", torch.zeros(()))
    model.register_forward_hook(print)
    assert model.get_submodule("layer") is model.layer
    assert not isinstance(model, torch.jit.ScriptModule)


def test_recurrent_weights_by_name():
    assert torch.nn.GRU(1, 1, bias=False, bidirectional=True)._all_weights == [
        ["weight_ih_l0", "weight_hh_l0"],
        ["weight_ih_l0_reverse", "weight_hh_l0_reverse"],
    ]


def test_a_schedule_knows_whether_step_asked_for_its_rate():
    class Own(torch.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [1.0 if self._get_lr_called_within_step else 2.0]

    schedule = Own(torch.optim.SGD([torch.ones(1, requires_grad=True)]))
    assert (schedule.get_last_lr(), schedule.get_lr()) == ([1], [2])
