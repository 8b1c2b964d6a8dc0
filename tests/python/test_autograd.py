import gc
import random
import threading
import weakref

import numpy as np
import pytest

import sampan as torch
from sampan.autograd.function import once_differentiable


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_too_few_elements_to_combine_have_a_zero_gradient():
    x = leaf(1.0)
    pairs = torch.combinations(x, 2)
    pairs.sum().backward()
    assert pairs.shape == (0, 2) and x.grad.tolist() == [0]


def test_gradients_accumulate_over_passes_and_uses():
    x = leaf(1.0, 2.0)
    (x * x + x).sum().backward()
    first = x.grad
    (3 * x).sum().backward()
    assert x.grad is first
    assert x.grad.tolist() == [6.0, 8.0]


def test_two_leaves_do_not_share_a_gradient():
    a, b, upstream = leaf(1.0, 2.0), leaf(3.0, 4.0), torch.ones(2, dtype=torch.float64)
    (a + b).backward(upstream)
    a.grad.mul_(5)
    assert b.grad.tolist() == upstream.tolist() == [1.0, 1.0]


def test_a_gradient_has_its_leafs_dtype_shape_and_strides():
    x = torch.ones(3, 2).t().requires_grad_()
    row = torch.ones(3, dtype=torch.float16, requires_grad=True)
    (x * row * torch.full((4, 2, 3), 2.0, dtype=torch.float64)).sum().backward()
    assert (x.grad.dtype, x.grad.stride(), x.grad.tolist()) == (x.dtype, (1, 2), [[8.0] * 3] * 2)
    assert (row.grad.dtype, row.grad.tolist()) == (torch.float16, [16.0] * 3)


def test_derivatives_to_sixth_order():
    x = leaf(0.3, -1.2)
    y = x * (2 * x).exp()
    points = x.detach().numpy()
    for order in range(1, 7):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        exact = (2**order * points + order * 2 ** (order - 1)) * np.exp(2 * points)
        np.testing.assert_allclose(y.detach().numpy(), exact, rtol=1e-13)


def test_a_deep_graph_runs_and_is_freed_on_a_small_stack():
    grads = []

    def work():
        for differentiate in (True, False):
            x = y = leaf(1.0)
            for _ in range(100_000):
                y = (y * 1.0).add_(1)
            if differentiate:
                y.backward()
                grads.append(x.grad.item())
            del y

    previous = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(previous)
    assert grads == [1.0]


def test_grad_by_an_intermediate_leaves_the_rest_alone():
    x = leaf(2.0)
    h = x * x
    assert [g.item() for g in torch.autograd.grad(h * x, [h, x, h])] == [2.0, 12.0, 2.0]
    assert x.grad is None


def test_backward_with_inputs_fills_only_those():
    a, b = leaf(2.0), leaf(3.0)
    (a * b).backward(inputs=[a, a])
    assert (a.grad.item(), b.grad) == (3.0, None)


def test_unused_inputs():
    a, b = leaf(2.0), leaf(3.0)
    with pytest.raises(RuntimeError, match="input 1 appears to not have been used"):
        torch.autograd.grad(a * 2, [a, b])
    assert torch.autograd.grad(a * 2, [a, b], allow_unused=True)[1] is None
    assert torch.autograd.grad(a * 2, [a, b], materialize_grads=True)[1].tolist() == [0.0]


def test_a_second_pass_needs_retain_graph():
    x = leaf(1.0)
    y = x.exp()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
    assert x.grad.item() == pytest.approx(2 * np.e)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: x.backward(), "only for scalar outputs"),
        (lambda x: x.backward(torch.ones(3)), r"shape \[2\].*shape \[3\]"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: x.add_(1), "leaf tensor that requires grad"),
        (lambda x: x[0].zero_(), "a view of a leaf"),
        (lambda x: (x * 2).requires_grad_(False), "only a leaf"),
        (lambda x: x.long().requires_grad_(), "only floating-point"),
        (lambda x: setattr(x, "grad", torch.ones(3)), "cannot take"),
        (lambda x: x.numpy(), "requires grad"),
        (lambda x: torch.exp(x, out=torch.empty(2)), "out="),
    ],
)
def test_misuse_raises_and_changes_nothing(misuse, message):
    x = leaf(1.0, 2.0)
    with pytest.raises(RuntimeError, match=message):
        misuse(x)
    assert x.tolist() == [1.0, 2.0]


def test_overwriting_a_saved_tensor_is_noticed_through_views_but_not_through_data():
    x = leaf(1.0, 2.0)
    for write in (lambda h: h.add_(1), lambda h: h[1].zero_(), lambda h: h.detach().fill_(0)):
        h = x * 1
        loss = (h * h).sum()
        write(h)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    loss = (x * x).sum()
    x.data.mul_(2)
    loss.backward()
    assert x.grad.tolist() == [4.0, 8.0]


def test_an_input_that_was_not_needed_may_be_overwritten():
    x = leaf(0.5)
    h = x * 1
    y = h * torch.tensor([3.0]) + h.sigmoid() + h.tanh() + h.relu()
    h.zero_()
    y.backward()
    s = 1 / (1 + np.exp(-0.5))
    assert x.grad.item() == pytest.approx(3 + s * (1 - s) + 1 / np.cosh(0.5) ** 2 + 1)


def test_writing_through_a_view_made_without_grad_is_refused():
    h = leaf(1.0, 2.0) * 1
    with torch.no_grad():
        part = h[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        part.mul_(2)


VIEWS = [
    lambda t: t,
    lambda t: t.t(),
    lambda t: t[1:],
    lambda t: t[:, ::2],
    lambda t: t[2],
    lambda t: t.t()[1:3, 1:],
    lambda t: t.diagonal(),
    lambda t: t.chunk(2, 1)[1],
]
WRITES = [
    lambda v, w: v.mul_(w),
    lambda v, w: v.add_(w, alpha=2),
    lambda v, w: v.copy_(w * w),
    lambda v, w: v.sin_(),
    lambda v, w: v.mul_(v),
    lambda v, w: v.div_(w * w + 2),
    lambda v, w: v.addcmul_(v, w),
    lambda v, w: v.__setitem__(torch.tensor([0, 1]), w),
    lambda v, w: v.__setitem__(0, v[1] + w),
]


def mutating_program(seed, x, w):
    rng = random.Random(seed)
    base = rng.choice(
        [lambda: x * 1, lambda: (x * 1).t().contiguous().t(), lambda: torch.full_like(x, 0.5)]
    )()
    held = [rng.choice(VIEWS)(base) for _ in range(3)]
    for _ in range(rng.randint(1, 4)):
        rng.choice(WRITES)(rng.choice([*held, rng.choice(VIEWS)(base)]), w)
    return sum((view * view).sum() for view in held) + (base * x).sum() * w


@pytest.mark.parametrize("seed", range(150))
def test_random_writes_through_views_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    point = [rng.uniform(-1, 1, (3, 4)), rng.uniform(0.5, 1, ())]
    direction = [rng.standard_normal((3, 4)), rng.standard_normal(())]

    def along(step):
        t = torch.tensor(step, dtype=torch.float64, requires_grad=True)
        args = [
            torch.tensor(p) + t * torch.tensor(d) for p, d in zip(point, direction, strict=True)
        ]
        value = mutating_program(seed, *args)
        (slope,) = torch.autograd.grad(value, t, create_graph=True)
        return np.array([value.item(), slope.item(), torch.autograd.grad(slope, t)[0].item()])

    measured = (along(1e-6) - along(-1e-6))[:2] / 2e-6
    np.testing.assert_allclose(along(0.0)[1:], measured, rtol=1e-6, atol=1e-7)


def test_hooks_run_in_order_and_can_be_removed():
    x = leaf(1.0)
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda g: g + 1)
    h.register_hook(lambda g: g * 10)
    h.register_hook(lambda g: g * 0).remove()
    seen = []
    x.register_hook(lambda g: seen.append(g.item()))
    (h + h).backward()
    assert (h.grad.item(), x.grad.item(), seen) == (30.0, 60.0, [60.0])


def test_a_retained_gradient_follows_an_in_place_write():
    h = leaf(1.0) * 1
    h.retain_grad()
    h.mul_(3)
    (h * 2).backward()
    assert h.grad.item() == 2.0


@pytest.mark.parametrize("name", ["exp_", "reciprocal_", "rsqrt_", "sigmoid_"])
def test_an_empty_result_written_in_place_is_still_saved(name):
    x = torch.ones(2, 0, requires_grad=True)
    getattr(x.clone(), name)().sum().backward()
    assert x.grad.shape == (2, 0)


def test_a_hook_that_raises_or_returns_nonsense_is_reported():
    for hook, error in [
        (lambda g: 1 / 0, ZeroDivisionError),
        (lambda g: 3, TypeError),
        (lambda g: g[:1], RuntimeError),
    ]:
        x = leaf(1.0, 2.0)
        x.register_hook(hook)
        with pytest.raises(error):
            x.sum().backward()
        assert torch.is_grad_enabled()


def test_a_cycle_through_a_hook_is_collected():
    class Owner:
        def __init__(self):
            self.weight = leaf(1.0)
            self.weight.register_hook(self.see)

        def see(self, grad):
            pass

    alive = weakref.ref(Owner())
    gc.collect()
    assert alive() is None


def test_grad_modes():
    x = leaf(1.0)

    @torch.no_grad
    def steps():
        yield (x * 2).requires_grad
        yield (x * 2).requires_grad

    assert [(inside, (x * 2).requires_grad) for inside in steps()] == [(False, True)] * 2
    assert not torch.inference_mode()(lambda: x * 2)().requires_grad
    with torch.set_grad_enabled(False):
        assert not (x * 2).requires_grad
        with torch.enable_grad():
            assert (x * 2).requires_grad
        other = []
        thread = threading.Thread(target=lambda: other.append(torch.is_grad_enabled()))
        thread.start()
        thread.join()
    assert other == [True]
    assert torch.is_grad_enabled()


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return factor * x * x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 3 * ctx.factor * x * x, None


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.exp(), x > 0, "label"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0])

    @staticmethod
    def backward(ctx, grad, _mask, _label):
        return grad * ctx.saved_tensors[0]


@pytest.mark.parametrize(
    ("function", "derivatives"),
    [(lambda x: Cube.apply(x * 1, 2), [24, 24, 12]), (lambda x: Exp.apply(x)[0], [np.exp(2)] * 3)],
)
def test_a_custom_function_differentiates_again(function, derivatives):
    x = leaf(2.0)
    y = function(x)
    for expected in derivatives:
        (y,) = torch.autograd.grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(expected)


def test_a_custom_function_keeps_nothing_alive():
    class Keeper(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.output = x * 2
            ctx.save_for_backward(ctx.output)
            contexts.append(weakref.ref(ctx))
            return ctx.output

    contexts = []
    y = Keeper.apply(leaf(1.0))
    assert y.grad_fn.name() == "KeeperBackward"
    assert contexts[0]() is not None
    del y
    assert contexts[0]() is None


def test_a_custom_function_that_writes_into_a_view():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = leaf(1.0, 1.0, 1.0)
    h = x * 1
    assert Double.apply(h) is h
    Double.apply(h[1:])
    h.sum().backward()
    assert x.grad.tolist() == [2.0, 4.0, 4.0]


def test_a_custom_function_that_returns_its_input():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    x = leaf(1.0)
    h = x * 1
    y = Reverse.apply(h)
    (y * 3 + h).backward()
    assert x.grad.item() == -2.0
    with pytest.raises(RuntimeError, match="custom Function"):
        y.add_(1)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        (lambda g: g, RuntimeError, "1 gradients for 2 inputs"),
        (lambda g: (g, g), RuntimeError, "no tensor"),
        (lambda g: (torch.ones(5), None), RuntimeError, r"shape \[5\]"),
        (lambda g: (1.0, None), TypeError, "not float"),
    ],
)
def test_a_wrong_backward_is_reported(result, error, message):
    class Wrong(Cube):
        @staticmethod
        def backward(ctx, grad):
            return result(grad)

    with pytest.raises(error, match=message):
        Wrong.apply(leaf(1.0, 2.0), 1).sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    class Once(Cube):
        backward = staticmethod(once_differentiable(Cube.backward))

    x = leaf(2.0)
    (slope,) = torch.autograd.grad(Once.apply(x, 1), x, create_graph=True)
    assert slope.item() == 12.0
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


def test_threads_may_share_a_graph_and_a_leaf():
    x = torch.ones(10_000, requires_grad=True)
    y = (x * x).sum()
    threads = [
        threading.Thread(target=lambda: [y.backward(retain_graph=True) for _ in range(50)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x.grad == 400).all()
