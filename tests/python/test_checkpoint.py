"""Rematerialisation, and the hooks on saved tensors that it is built beside."""

import copy
import gc
import weakref

import numpy as np
import pytest

import sampan as torch
from sampan import nn
from sampan.autograd.graph import saved_tensors_hooks
from sampan.nn import functional as F
from sampan.utils.checkpoint import checkpoint, checkpoint_sequential


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def assert_identical(program):
    """Checkpoints change neither what `program(wrapper)` returns nor the next random draw."""
    runs = []
    for wrapper in plainly, checkpoint:
        torch.manual_seed(0)
        runs.append([*program(wrapper), torch.rand(4)])
    for plain, checkpointed in zip(*runs, strict=True):
        assert plain.dtype == checkpointed.dtype
        assert plain.equal(checkpointed)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def test_dropout_and_captured_parameters():
    def program(wrap):
        block, x = (
            nn.Sequential(nn.Linear(6, 9), nn.Dropout(), nn.GELU(), nn.LayerNorm(9)),
            leaf(5, 6),
        )
        y = F.dropout(wrap(block, x))
        (y * torch.randn(9)).sum().backward()
        return y, x.grad, *(p.grad for p in block.parameters())

    assert_identical(program)


def test_an_input_that_needs_no_gradient():
    def program(wrap):
        layer = nn.Linear(3, 3)
        wrap(lambda x: layer(x).tanh(), torch.randn(2, 3)).sum().backward()
        return [layer.weight.grad]

    assert_identical(program)


def test_nesting_and_double_backward():
    def program(wrap):
        x, w = leaf(4, 4), leaf(4, 4)

        def inner(t):
            return F.layer_norm(F.dropout(t @ w, 0.2).sin(), [4]) * w

        def outer(t):
            return wrap(inner, wrap(inner, F.dropout(t, 0.1).tanh())).exp()

        (slope,) = torch.autograd.grad(wrap(outer, x * 2).sum(), x, create_graph=True)
        return slope, *torch.autograd.grad(slope.square().sum(), (x, w))

    assert_identical(program)


def test_a_function_that_takes_gradients_itself():
    def force(x):
        return torch.autograd.grad(x.sin().square().sum(), x, create_graph=True)[0].tanh()

    assert_identical(lambda wrap: torch.autograd.grad(wrap(force, x := leaf(5)).sum(), x))


def test_nested_arguments_results_and_a_generator_of_its_own():
    def program(wrap):
        x, generator = leaf(5), torch.Generator().manual_seed(3)

        def function(pair, *, power):
            assert pair[0] is pair[1]["again"]
            noise = torch.rand(5, generator=generator)
            return {"value": (pair[0] * noise).sin() ** power, "label": "text"}

        y = x.exp()
        result = wrap(function, [y, {"again": y}], power=3)
        grads = [torch.autograd.grad(result["value"].sum(), x, retain_graph=True)[0] for _ in "ab"]
        return *grads, torch.rand(2, generator=generator)

    assert_identical(program)


@pytest.mark.parametrize("inside", [True, False])
def test_the_rerun_has_the_first_autocast_state(inside):
    def program(wrap):
        x, w = leaf(3, 8), leaf(8, 8)
        with torch.autocast("cpu", enabled=inside):
            y = wrap(lambda t: (t @ w).tanh() @ w, x)
        with torch.autocast("cpu", enabled=not inside):
            grads = torch.autograd.grad(y.sum(), (x, w))
            return *grads, x @ w

    assert_identical(program)


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_norm_statistics_update_once(momentum):
    def program(wrap):
        block = nn.Sequential(nn.BatchNorm1d(3, momentum=momentum), nn.Tanh(), nn.Linear(3, 1))
        x = leaf(7, 3)
        wrap(block, x).sum().backward()
        return x.grad, *block.buffers()

    assert_identical(program)


def test_without_the_generator_state_the_rerun_draws_anew():
    x = torch.ones(200, requires_grad=True)
    y = checkpoint(F.dropout, x, preserve_rng_state=False)
    assert not torch.autograd.grad(y.sum(), x)[0].equal(y)


def test_activations_are_freed_and_computed_once_more():
    made = []

    def function(x):
        values = np.full(4, 2.0, np.float32)
        made.append(weakref.ref(values))
        return (x * torch.from_numpy(values)).sin().cos()

    y = checkpoint(function, leaf(4))
    assert [ref() is None for ref in made] == [True]
    y.sum().backward()
    assert [ref() is None for ref in made] == [True, True]


@pytest.mark.parametrize("early_stop", [True, False])
def test_early_stop(early_stop):
    ends = []
    y = checkpoint(lambda x: (x.sin(), ends.append(1))[0], leaf(2), early_stop=early_stop)
    y.sum().backward()
    assert len(ends) == (1 if early_stop else 2)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda x: x[:2].sin(), r"shape \[3\].*shape \[2\]"),
        (lambda x: x.double().sin(), "float32.*float64"),
        (lambda x: x + 1, "saved 1 tensors, but 0"),
    ],
)
def test_a_rerun_that_differs_raises(second, message):
    functions = iter([torch.sin, second])
    y = checkpoint(lambda x: next(functions)(x), leaf(3))
    with pytest.raises(RuntimeError, match=f"checkpoint.*{message}"):
        y.sum().backward()


@pytest.mark.parametrize("changed", [0, 1], ids=["input", "captured"])
def test_a_tensor_modified_in_between_raises(changed):
    tensors = leaf(3) * 2, torch.ones(3)
    y = checkpoint(lambda x: (x + tensors[1]).sin(), tensors[0])
    tensors[changed].add_(1)
    with pytest.raises(RuntimeError, match=r"checkpoint.*modified by an inplace"):
        y.sum().backward()


def test_an_error_in_the_rerun_leaves_the_states_alone():
    functions = iter([torch.sin, lambda x: 1 / 0])
    with torch.autocast("cpu"):
        y = checkpoint(lambda x: next(functions)(F.dropout(x)), leaf(3))
    torch.rand(1)
    state = torch.get_rng_state()
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()
    assert torch.get_rng_state().equal(state)
    assert not torch.is_autocast_enabled("cpu")


def test_custom_functions_and_writes_inside():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    def function(x):
        y = x * 2
        y[1:].mul_(x[1:])
        return Cube.apply(y.relu_()).sigmoid_()

    assert_identical(lambda wrap: torch.autograd.grad(wrap(function, x := leaf(6)).sum(), x))


def test_without_gradients_and_inside_transforms():
    x = leaf(3)
    with torch.no_grad():
        assert not checkpoint(torch.sin, x).requires_grad
    assert torch.func.grad(lambda t: checkpoint(torch.sin, t).sum())(x).equal(x.cos())


def test_sequential():
    model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(3, 3), nn.Tanh())))
    twin, x = copy.deepcopy(model), torch.randn(2, 3)
    checkpoint_sequential(model, 3, x, use_reentrant=False).sum().backward()
    twin(x).sum().backward()
    assert all(
        a.grad.equal(b.grad) for a, b in zip(model.parameters(), twin.parameters(), strict=True)
    )
    with pytest.raises(ValueError, match="9 segments of 8"):
        checkpoint_sequential(model, 9, x)


def test_a_dropped_graph_frees_the_function():
    layer = nn.Linear(2, 2)
    y, ref = checkpoint(layer, leaf(2)), weakref.ref(layer)
    del layer, y
    gc.collect()
    assert ref() is None


def test_hooks_keep_something_else_in_place_of_saved_tensors():
    x, packed = leaf(3, 4), []

    def pack(tensor):
        packed.append(tensor.shape)
        return tensor.tolist()

    with saved_tensors_hooks(pack, torch.tensor):
        y = x.T.sin()
    y.cos()
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert packed == [(4, 3)]
    assert slope.equal(x.cos())
    assert torch.autograd.grad(slope.sum(), x)[0].equal(-x.sin())


def test_hooks_see_only_the_inputs_of_a_checkpoint():
    packed = []
    with saved_tensors_hooks(lambda t: packed.append(t.shape) or t, lambda t: t):
        y = checkpoint(lambda t: t.repeat(2).sin().cos(), leaf(3) * 2)
    y.sum().backward()
    assert packed == [(3,)]


@pytest.mark.parametrize(
    ("pack", "unpack", "error", "message"),
    [
        (lambda t: t, lambda t: None, TypeError, "must return a Tensor"),
        (lambda t: t, lambda t: t[:1], RuntimeError, r"shape \[1\] in place of.*\[3\]"),
        (lambda t: t.zero_(), lambda t: t, RuntimeError, "must not modify"),
    ],
)
def test_bad_hooks_raise(pack, unpack, error, message):
    with pytest.raises(error, match=message), saved_tensors_hooks(pack, unpack):
        leaf(3).sin().sum().backward()


def test_a_write_to_what_a_hook_kept_is_noticed():
    x = leaf(3) * 2
    with saved_tensors_hooks(lambda t: t, lambda t: t):
        y = x.sin()
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
