"""autograd.functional, the gradient checks, anomaly mode and the switch to primitives."""

import numpy as np
import pytest

import sampan as torch
from sampan.autograd import GradcheckError, detect_anomaly, functional, gradcheck, gradgradcheck
from sampan.nn import functional as F


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def close(found, expected):
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found.detach().numpy(), expected, atol=1e-12)


MODES = [(False, "reverse-mode"), (True, "reverse-mode"), (True, "forward-mode")]


@pytest.mark.parametrize(("vectorize", "strategy"), MODES)
@pytest.mark.parametrize("create_graph", [False, True])
def test_jacobian(vectorize, strategy, create_graph):
    a, x = leaf(2, 3), leaf(3)
    (by_a, by_x), (unused, diagonal) = functional.jacobian(
        lambda a, x: (a @ x, x.sin()), (a, x), create_graph, vectorize=vectorize, strategy=strategy
    )
    values = x.detach().numpy()
    close(by_a, np.eye(2)[:, :, None] * values)
    close(by_x, a)
    close(unused, np.zeros((3, 2, 3)))
    close(diagonal, np.diag(np.cos(values)))
    assert diagonal.requires_grad == create_graph
    if create_graph:
        close(torch.autograd.grad(diagonal.sum(), x)[0], -x.sin())


@pytest.mark.parametrize(("vectorize", "strategy"), MODES)
def test_hessian(vectorize, strategy):
    x, y = leaf(3), leaf(3)
    options = {"vectorize": vectorize, "outer_jacobian_strategy": strategy}
    (xx, xy), (yx, yy) = functional.hessian(lambda x, y: (x**3 * y).sum(), (x, y), **options)
    for found, diagonal in (xx, 6 * x * y), (xy, 3 * x * x), (yx, 3 * x * x), (yy, 0 * y):
        close(found, np.diag(diagonal.detach().numpy()))
    close(functional.hessian(torch.sum, x, **options), np.zeros((3, 3)))


def test_products_with_vectors():
    a, x, u, v = leaf(2, 3), leaf(3), leaf(2), leaf(3)
    with torch.no_grad():
        value, product = functional.vjp(lambda x: a @ x, x, u)
    close(value, a @ x)
    close(product, u @ a)
    assert not value.requires_grad
    close(functional.jvp(lambda x: a @ x, x, v)[1], a @ v)
    close(functional.jvp(lambda x: x.argmax(), x, v)[1], 0)
    for method in functional.vhp, functional.hvp:
        value, product = method(lambda x: (x**3).sum(), x, v, create_graph=True)
        close(value, (x**3).sum())
        close(product, 6 * x * v)
        close(torch.autograd.grad(product.sum(), v)[0], 6 * x)


def test_derivatives_are_partial_when_inputs_are_related():
    x = leaf(1)
    first, second = functional.jacobian(torch.mul, (x, x * 2), create_graph=True)
    close(first, 2 * x[None])
    close(second, x[None])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: functional.vjp(torch.sin, x), RuntimeError, "v can be left out"),
        (lambda x: functional.jvp(torch.sin, x, x[:1]), RuntimeError, r"\[\[1\]\].*\[\[2\]\]"),
        (lambda x: functional.jacobian(torch.sin, [x]), TypeError, "tuple of Tensors"),
        (lambda x: functional.jacobian(lambda t: 1, x), TypeError, "result"),
        (lambda x: functional.hessian(torch.sin, x), RuntimeError, "one element"),
        (lambda x: functional.jacobian(torch.sin, x, strategy="up"), ValueError, "'up'"),
        (lambda x: functional.hessian(torch.sum, x, strict=True), RuntimeError, "strict"),
        (
            lambda x: functional.jacobian(lambda a, b: a, (x, x), strict=True),
            RuntimeError,
            "input 1",
        ),
    ],
)
def test_functional_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(2))


def custom(forward, backward):
    """An operation of one tensor whose backward is `backward(x, grad)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

    return Custom.apply


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_right_derivatives_pass_every_check(fast_mode, dtype):
    def function(a, power, x):
        return (a @ x).tanh(), (x**power).abs(), a.real.argmax()

    inputs = leaf(2, 3, dtype=dtype), 2, leaf(3, dtype=dtype)
    before = inputs[0].clone()
    assert gradcheck(
        function,
        inputs,
        fast_mode=fast_mode,
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
    )
    assert gradgradcheck(function, inputs, fast_mode=fast_mode, check_fwd_over_rev=True)
    assert inputs[0].equal(before)
    assert inputs[0].grad is None


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        custom(torch.sin, lambda x, grad: grad * x.cos() * 1.02),
        custom(torch.sin, lambda x, grad: (grad * x.cos()).flip(0)),
        custom(torch.sin, lambda x, grad: grad * torch.nan),
        custom(torch.sin, lambda x, grad: None),
        lambda x: x * x.detach(),
        lambda x: x.detach() * 2,
    ],
)
def test_wrong_derivatives_fail(function, fast_mode):
    with pytest.raises(GradcheckError, match="mismatch for output 0 with respect to input 0"):
        gradcheck(function, leaf(3), fast_mode=fast_mode)
    assert not gradcheck(function, leaf(3), fast_mode=fast_mode, raise_exception=False)


def test_a_forgotten_conjugate_fails():
    z = leaf(2, dtype=torch.complex128)
    assert gradcheck(custom(torch.exp, lambda x, grad: grad * x.exp().conj()), z)
    assert not gradcheck(
        custom(torch.exp, lambda x, grad: grad * x.exp()), z, raise_exception=False
    )


def test_a_backward_off_the_tape_fails_at_second_order():
    function = custom(torch.sin, lambda x, grad: grad * x.detach().cos())
    assert gradcheck(function, leaf(3))
    assert not gradgradcheck(function, leaf(3), raise_exception=False)


def test_a_backward_that_varies():
    function = custom(torch.clone, lambda x, grad: grad + torch.rand_like(x) * 1e-9)
    with pytest.raises(GradcheckError, match="not reentrant"):
        gradcheck(function, leaf(3))
    assert gradcheck(function, leaf(3), nondet_tol=1e-8)


def test_parameters_are_moved_where_they_lie():
    layer = torch.nn.Linear(2, 2).double()
    assert gradcheck(lambda x, *_: layer(x), (leaf(2), *layer.parameters()))
    assert gradcheck(torch.sin, leaf(0, 2))


def test_unsuitable_inputs():
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(torch.sin, torch.ones(2))
    with pytest.raises(RuntimeError, match="share memory"):
        gradcheck(torch.sin, leaf(1).expand(2))
    with pytest.warns(UserWarning, match="float32") as caught:
        gradcheck(torch.sin, leaf(1, dtype=torch.float32), raise_exception=False)
    assert caught[0].filename == __file__


def test_anomaly_mode_names_the_forward_line():
    x = torch.zeros(2, requires_grad=True)
    with detect_anomaly():
        assert torch.is_anomaly_enabled()
        root = x.sqrt()
        with pytest.raises(
            RuntimeError, match=r"(?s)SqrtBackward0 returned nan.*root = x.sqrt\(\)"
        ):
            (root * 0).sum().backward()
    assert not torch.is_anomaly_enabled()
    (x.sqrt() * 0).sum().backward()
    assert x.grad.isnan().all()


def test_anomaly_mode_follows_a_second_derivative_to_its_forward_line():
    x = torch.zeros(2, requires_grad=True)
    with detect_anomaly():
        power = x**1.5
        (slope,) = torch.autograd.grad(power.sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match=r"(?s)derivative of PowBackward0.*power = x\*\*1.5"):
            (slope * 0).sum().backward()


def test_anomaly_mode_inside_transforms():
    with detect_anomaly(), pytest.raises(RuntimeError, match="SqrtBackward0 returned nan"):
        torch.vmap(torch.func.grad(lambda x: x.sqrt() * 0))(torch.zeros(2))


def test_anomaly_mode_places_other_errors_without_checking_for_nan():
    with torch.autograd.set_detect_anomaly(True, check_nan=False):
        assert not torch.is_anomaly_check_nan_enabled()
        (torch.zeros(1, requires_grad=True).sqrt() * 0).backward()
        failing = custom(torch.sin, lambda x, grad: 1 / 0)(leaf(1))
        with pytest.raises(ZeroDivisionError) as caught:
            failing.backward()
    assert "failing = custom" in caught.value.__notes__[0]


def test_primitives_only():
    def node():
        return F.layer_norm(leaf(2, 3), [3]).grad_fn.name()

    with torch.backends.primitives_only(False):
        assert node() == "RowNormBackward0"
        with torch.backends.primitives_only():
            assert node() == "MulBackward0"
        assert torch.backends.primitives_only()(node)() == "MulBackward0"
        with pytest.raises(KeyError), torch.backends.primitives_only():
            raise KeyError
        assert node() == "RowNormBackward0"
