"""Module: registration, traversal, state, conversion, copying and hooks."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import sampan as torch
from sampan import nn
from sampan.nn.modules import module as global_hooks


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 3)
        self.gain = nn.Parameter(torch.ones(3))
        self.norm = nn.BatchNorm1d(3)
        self.offset = nn.Buffer(torch.zeros(3))
        self.register_buffer("cache", torch.zeros(1), persistent=False)
        self.again = self.first

    def forward(self, x):
        return self.norm(self.first(x)) * self.gain + self.offset


def names(pairs):
    return [name for name, _ in pairs]


def test_own_members_come_first_and_shared_ones_once():
    net = Net()
    assert names(net.named_parameters()) == [
        "gain",
        "first.weight",
        "first.bias",
        "norm.weight",
        "norm.bias",
    ]
    assert names(net.named_modules()) == ["", "first", "norm"]
    assert names(net.named_children()) == ["first", "norm"]
    assert names(net.named_buffers(recurse=False)) == ["offset", "cache"]
    assert "again.bias" in names(net.named_parameters(remove_duplicate=False))
    assert net.get_parameter("norm.bias") is net.norm.bias
    with pytest.raises(AttributeError, match="gain"):
        net.get_submodule("gain")


def test_assignment_moves_a_name_between_kinds():
    net = Net()
    net.first = nn.Parameter(torch.ones(1))
    assert "first" in net._parameters
    assert "first" not in net._modules
    net.cache = torch.ones(2)
    assert "cache" not in net.state_dict()
    net.gain = None
    assert "gain" not in names(net.named_parameters())
    del net.norm
    assert not hasattr(net, "norm")
    assert "norm" not in net._modules


def test_writing_to_the_tables_changes_the_attributes():
    net, other = Net(), nn.ReLU()
    net._modules["norm"] = other
    assert net.norm is other
    net._parameters.pop("gain")
    assert not hasattr(net, "gain")
    net._modules = OrderedDict(only=other)
    assert net.only is other
    assert not hasattr(net, "first")


def test_bad_registrations_raise():
    net = Net()
    for name in ("gain", "first", "offset"):
        with pytest.raises(TypeError, match=name):
            setattr(net, name, 3.0)
    for name in ("", "a.b", "training"):
        with pytest.raises(KeyError):
            net.register_buffer(name, torch.ones(1))
    with pytest.raises(AttributeError, match="__init__"):
        nn.Module.__new__(nn.Module).weight = nn.Parameter(torch.ones(1))
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()()


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        net = Net()
        child = weakref.ref(net.first)
        del net
        assert child() is None
    finally:
        gc.enable()


def test_state_dict_round_trip():
    source, target = Net(), Net()
    source(torch.randn(4, 2))
    state = source.state_dict()
    assert list(state)[:4] == ["gain", "offset", "first.weight", "first.bias"]
    assert state._metadata["norm"] == {"version": 2}
    assert not state["gain"].requires_grad
    weight = target.first.weight
    assert repr(target.load_state_dict(state)) == "<All keys matched successfully>"
    assert target.first.weight is weight
    assert all(torch.equal(state[key], value) for key, value in target.state_dict().items())


def test_load_state_dict_reports_every_problem():
    state = Net().state_dict()
    del state["gain"]
    state["first.extra"] = state["cache"] = torch.ones(1)
    assert Net().load_state_dict(state, strict=False) == (["gain"], ["cache", "first.extra"])
    state["norm.bias"] = torch.ones(7)
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*gain.*Unexpected.*norm.bias.*\[7\]"):
        Net().load_state_dict(state)


def test_a_meta_module_takes_weights_by_assignment():
    source, target = nn.Linear(2, 2), nn.Linear(2, 2, device="meta")
    with pytest.raises(RuntimeError, match="assign=True"):
        target.load_state_dict(source.state_dict())
    target.load_state_dict(source.state_dict(), assign=True)
    assert isinstance(target.weight, nn.Parameter)
    assert target.weight.data_ptr() == source.weight.data_ptr()


def test_to_empty_keeps_tied_weights():
    pair = nn.Sequential(nn.Linear(2, 2, device="meta"), nn.Linear(2, 2, device="meta"))
    pair[1].weight = pair[0].weight
    pair.to_empty(device="cpu")
    assert pair[1].weight is pair[0].weight
    assert pair[0].weight.device.type == "cpu"


def test_conversion_keeps_objects_gradients_and_integers():
    net = Net()
    net(torch.randn(4, 2)).sum().backward()
    gain = net.gain
    assert net.double() is net
    assert net.gain is gain
    assert gain.dtype == gain.grad.dtype == net.offset.dtype == torch.float64
    assert net.norm.num_batches_tracked.dtype == torch.int64
    assert net.to("cpu").gain.dtype == torch.float64
    net.to(torch.ones(1))(torch.randn(4, 2)).sum().backward()
    assert gain.grad.dtype == torch.float32
    with pytest.raises(TypeError, match="floating"):
        net.to(torch.int32)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_sharing(duplicate):
    net = Net().eval()
    net.gain.note = "kept"
    twin, x = duplicate(net), torch.randn(4, 2)
    assert torch.equal(twin(x), net(x))
    assert twin.again is twin.first is twin._modules["first"]
    assert twin.gain is twin._parameters["gain"]
    assert (type(twin.gain), twin.gain.requires_grad, twin.gain.note) == (
        nn.Parameter,
        True,
        "kept",
    )
    nn.init.zeros_(twin.gain)
    twin.norm = nn.Identity()
    assert net.gain.tolist() == [1, 1, 1]
    assert isinstance(net.norm, nn.BatchNorm1d)


def test_repr():
    model = nn.Sequential(
        nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Tanh()]), nn.Conv2d(1, 2, 3, padding=1)
    )
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): ModuleList(",
        "    (0-1): 2 x ReLU()",
        "    (2): Tanh()",
        "  )",
        "  (1): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1))",
        ")",
    ]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_sequences_behave_as_lists(make):
    a, b, c, d = plain = [nn.Identity() for _ in range(4)]
    modules = make(plain)
    assert list(modules[2:].append(a)) == [c, d, a]
    del modules[1]
    modules.insert(-1, b)
    assert modules.pop(0) is a
    modules[-1] = a
    assert list(modules.named_children()) == [("0", c), ("1", b), ("2", a)]
    assert not hasattr(modules, "3")
    with pytest.raises(IndexError):
        modules[3]
    with pytest.raises(TypeError):
        modules.append(len)


def test_dict_and_parameter_containers():
    model = nn.ModuleDict({"z": nn.ParameterList([torch.ones(1)]), "a": nn.ParameterDict()})
    model["a"].update({"y": torch.ones(2), "x": torch.ones(3)})
    assert list(model.state_dict()) == ["z.0", "a.x", "a.y"]
    assert model.z[-1].requires_grad
    model.pop("z")
    assert list(model) == ["a"]


def test_forward_hooks_run_in_order_and_replace_values():
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda module, args: args[0] + "a")
    layer.register_forward_pre_hook(
        lambda m, args, kwargs: ((), {"input": args[0] + "b"}), with_kwargs=True
    )
    late = layer.register_forward_hook(lambda module, args, out: out + "d")
    layer.register_forward_hook(lambda module, args, out: out + "c", prepend=True)
    with global_hooks.register_module_forward_hook(lambda module, args, out: out + "G"):
        assert layer("") == "abGcd"
        assert nn.Identity()("") == "G"
    late.remove()
    assert layer("") == "abc"


def test_always_call_hooks_run_when_forward_raises():
    layer, calls = nn.Module(), []
    layer.register_forward_hook(lambda *_: calls.append("plain"))
    layer.register_forward_hook(lambda *_: calls.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        layer()
    assert calls == ["always"]


def test_backward_hooks_see_and_replace_gradients():
    layer, seen = nn.Linear(1, 1, bias=False), []
    nn.init.constant_(layer.weight, 3)

    def negate(module, grad_input, grad_output):
        seen.append([None if g is None else g.item() for g in (*grad_input, *grad_output)])
        return None if grad_input[0] is None else (-grad_input[0],)

    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
    layer.register_full_backward_hook(negate)
    x = torch.ones(1, requires_grad=True)
    layer(x).sum().backward()
    assert (x.grad.item(), layer.weight.grad.item()) == (-6, 2)
    layer(torch.ones(1)).sum().backward()
    assert seen == [[6, 2], [None, 2]]


def test_a_repeated_sequential_shares_its_modules():
    layer = nn.Linear(2, 2)
    assert list(nn.Sequential(layer) * 2) == list(2 * nn.Sequential(layer)) == [layer, layer]
    with pytest.raises(ValueError, match="not 0"):
        nn.Sequential(layer) * 0
