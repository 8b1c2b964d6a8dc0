"""Complex tensors and the conj and neg bits, beyond what the operation table shows."""

import copy
import itertools
import pickle
from math import inf, nan

import numpy as np
import pytest

import sampan as torch
from harness import COMPLEX
from harness.dtypes import numpy_dtype, to_numpy
from sampan import nn, optim
from sampan.autograd import GradcheckError, gradcheck, gradgradcheck


def noise(*shape, dtype=torch.complex128):
    values = np.random.default_rng(shape).standard_normal((*shape, 2)) @ [1, 1j]
    return torch.tensor(values, dtype=dtype)


def pair():
    return torch.tensor([1 + 2j, 3 - 4j])


def test_promotion():
    z, x = pair(), torch.ones(2)
    for result in (
        z + x,
        x * 1j,
        x.long() * 1j,
        z + x.half(),
        z + torch.tensor(1, dtype=torch.float64),
    ):
        assert result.dtype == torch.complex64
    for result in z + x.double(), x.double() * 1j, torch.cat([z, x.double()]):
        assert result.dtype == torch.complex128


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1j),
        lambda x: x.mul_(pair()),
        lambda x: x.fill_(1j),
        lambda x: x.masked_fill(x > 0, 1j),
        lambda x: x.add(x, alpha=1j),
        lambda x: x.lerp(x, 1j),
        lambda x: torch.neg(pair(), out=x),
        lambda x: float(pair()[0]),
    ],
)
def test_an_imaginary_part_is_not_lost_unasked(write):
    with pytest.raises(RuntimeError):
        write(torch.ones(2))


def test_there_is_no_order():
    z = pair()
    for refused in (
        lambda: z < z,
        lambda: z.real < 1j,
        z.max,
        z.sort,
        lambda: z // 2,
        lambda: z.div(2, rounding_mode="trunc"),
    ):
        with pytest.raises(RuntimeError, match="complex"):
            refused()


def test_a_reduction_of_real_numbers_can_be_complex():
    x = torch.tensor([0.5, 2.25])
    for name, wanted in {"sum": 2.75, "mean": 1.375, "prod": 1.125}.items():
        result = getattr(x, name)(dtype=torch.complex64)
        assert (result.dtype, result.item()) == (torch.complex64, wanted)


def test_linspace_between_complex_ends():
    assert torch.linspace(1, 2j, 3).tolist() == [1, 0.5 + 1j, 2j]


@pytest.mark.parametrize("dtype", COMPLEX)
def test_arithmetic_at_the_ends_of_the_range(dtype):
    info = torch.finfo(dtype)
    for unit in 1, info.max / 8, info.tiny, info.tiny * info.eps * 2**10:
        z = torch.tensor([3 + 4j, -4 + 3j], dtype=dtype) * unit
        assert (z.abs() / unit).tolist() == pytest.approx([5, 5], rel=2 * info.eps)
        assert (z / z.flip(0)).tolist() == pytest.approx([-1j, 1j], rel=2 * info.eps)
    odd = torch.tensor([complex(inf, nan), complex(nan, -inf), complex(1, nan), 0], dtype=dtype)
    np.testing.assert_equal(odd.abs().tolist(), [inf, inf, nan, 0])
    assert (torch.tensor([complex(inf, 1)], dtype=dtype) / 2 + 1).tolist() == [complex(inf, 0.5)]
    assert (pair().to(dtype) / 0).tolist() == [complex(inf, inf), complex(inf, -inf)]
    z = noise(100, dtype=dtype)
    assert not (z * z.conj()).imag.any()


@pytest.mark.parametrize("dtype", COMPLEX)
def test_tensors_of_many_tiles(dtype):
    z, w = noise(150, 301, dtype=dtype), noise(301, 150, dtype=dtype)
    a, b = to_numpy(z), to_numpy(w)
    for found, wanted in [
        (z * w.T, a * b.T),
        (z / w.mH, a / b.T.conj()),
        (z.conj() + z[0].imag, a.conj() + a[0].imag),
        (z.abs(), np.abs(a)),
        (z.T[::2].abs(), np.abs(a.T[::2])),
        (z[:1, :1].expand(9, 9).abs(), np.full((9, 9), np.abs(a[0, 0]))),
        (z.exp(), np.exp(a)),
        (z.mH.contiguous(), a.T.conj()),
        (z.sum(), a.sum()),
        (z.sum(1), a.sum(1)),
        (z.conj() @ w, a.conj() @ b),
    ]:
        allowed = 16 * torch.finfo(dtype).eps * np.abs(wanted).max()
        assert np.abs(to_numpy(found) - wanted).max() <= allowed
    assert (z == z[0]).sum() == 301


def test_the_gradient_points_uphill():
    z = torch.tensor(3 + 4j, requires_grad=True)
    z.abs().square().backward()
    assert z.grad.item() == pytest.approx(6 + 8j)


def test_gradients_carry_conjugates():
    a, b, weight = noise(2, 3).requires_grad_(), noise(3, 4).requires_grad_(), noise(2, 4)
    grad_a, grad_b = torch.autograd.grad(a @ b, [a, b], weight)
    x, y, g = to_numpy(a), to_numpy(b), to_numpy(weight)
    np.testing.assert_allclose(grad_a.numpy(), g @ y.conj().T)
    np.testing.assert_allclose(grad_b.numpy(), x.conj().T @ g)
    (grad,) = torch.autograd.grad(a.sin() * 2j, a, a.detach())
    np.testing.assert_allclose(grad.numpy(), x * np.conj(2j * np.cos(x)))


def test_a_real_input_keeps_the_real_part_of_its_gradient():
    x = torch.ones(2, requires_grad=True)
    (x * pair()).backward(torch.tensor([1j, 1]))
    assert (x.grad.dtype, x.grad.tolist()) == (torch.float32, [2, 3])


def test_a_complex_loss_needs_a_gradient():
    with pytest.raises(RuntimeError, match="real"):
        pair().requires_grad_().sum().backward()
    with pytest.raises(RuntimeError, match="complex64"):
        torch.func.grad(torch.sum)(pair())


@pytest.mark.parametrize("function", [torch.abs, torch.sgn, torch.angle])
def test_the_gradient_at_zero_is_zero(function):
    z = torch.zeros(1, dtype=torch.complex64, requires_grad=True)
    function(z).real.backward(torch.ones(1))
    assert z.grad.item() == 0


def written_through_views(z, x):
    result = z.clone()
    conjugates = result.conj()
    result.imag.mul_(x)
    conjugates[1:].mul_(z[:2])
    conjugates.imag[0].add_(x[2])
    torch.view_as_real(result)[:, 0].sin_()
    return conjugates


@pytest.mark.parametrize(
    "function",
    [
        torch.mul,
        torch.div,
        torch.pow,
        lambda z, x: x.abs() ** z,
        lambda z, x: z.add(x, alpha=1j),
        lambda z, x: torch.where(x > 0, x, z),
        lambda z, x: z.clone().copy_(x),
        written_through_views,
    ],
)
def test_derivatives_of_real_with_complex(function):
    inputs = noise(3).requires_grad_(), noise(4).real[:3].clone().requires_grad_()
    assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_notices_a_missing_conjugate(fast_mode):
    class Turn(torch.autograd.Function):
        forward = staticmethod(lambda ctx, z: z * 1j)
        backward = staticmethod(lambda ctx, grad: grad * 1j)

    with pytest.raises(GradcheckError):
        gradcheck(Turn.apply, noise(2).requires_grad_(), fast_mode=fast_mode)


@pytest.mark.parametrize("function", [lambda z: z[[1, 0]], lambda z: z.sum(0)])
def test_a_result_computed_on_pairs_can_be_overwritten(function):
    assert gradcheck(lambda z: function(z).mul_(z[0]), noise(2, 2).requires_grad_())
    assert gradcheck(lambda z: function(noise(2, 2)).mul_(z), noise(2).requires_grad_())


def test_conj_only_flips_a_bit():
    z, x = pair(), torch.ones(2)
    view = z.conj()
    assert torch.is_conj(view) and view.data_ptr() == z.data_ptr() and not view.conj().is_conj()
    assert torch.is_neg(view.imag) and not view.real.is_neg()
    assert x.conj() is x and z.resolve_conj() is z and view.resolve_neg() is view
    for kept in view[1:], view.view(2, 1).T, view.detach(), view.data, view.expand(3, 2):
        assert kept.is_conj()
    for plain in (
        -view,
        view.conj_physical(),
        view.clone(),
        view.resolve_conj(),
        view.imag.resolve_neg(),
    ):
        assert not plain.is_conj() and not plain.is_neg()
    x.data = view.imag
    assert x.tolist() == [-2, 4]


def test_writes_go_back_through_the_bits():
    z = pair()
    view = z.conj()
    assert view.add_(1j) is view and z.tolist() == [1 + 1j, 3 - 5j]
    assert torch.mul(pair(), 2, out=view) is view and z.tolist() == [2 - 4j, 6 + 8j]
    view[[0]] = 1j
    view.imag[1] = 7
    assert z.tolist() == [-1j, 6 - 7j]
    assert z.copy_(view).tolist() == [1j, 6 + 7j]
    assert z.mul_(view).tolist() == [1, 85]


def test_raw_bytes_are_refused_while_a_bit_is_set():
    for view in pair().conj(), pair().conj().imag:
        for raw in view.numpy, lambda v=view: np.asarray(v), lambda v=view: v.view(torch.int32):
            with pytest.raises(RuntimeError, match="resolve_conj"):
                raw()
        assert view.numpy(force=True).tolist() == view.tolist()
    with pytest.raises(RuntimeError, match="resolve_conj"):
        torch.view_as_real(pair().conj())


@pytest.mark.parametrize("dtype", COMPLEX)
def test_numpy_shares_memory(dtype):
    array = np.array([1 + 2j, 3j], numpy_dtype(dtype))
    z = torch.from_numpy(array).mul_(1j)
    assert z.dtype == dtype and array.tolist() == [-2 + 1j, -3]
    assert z.numpy().dtype == array.dtype and np.shares_memory(z.numpy(), array)


def test_stored_forms_keep_the_values(tmp_path):
    z = noise(2, 3)
    tensors = {"plain": z.cfloat(), "conj": z.conj(), "neg": z.conj().imag, "both": z.mH[1:]}
    torch.save(tensors, tmp_path / "z.pt")
    narrow = {"conj": z.cfloat().conj(), "neg": z.conj().imag}
    torch.safetensors.save_file(narrow, tmp_path / "z.safetensors")
    for wanted, found in [
        (tensors, torch.load(tmp_path / "z.pt")),
        (tensors, pickle.loads(pickle.dumps(tensors))),
        (tensors, copy.deepcopy(tensors)),
        (narrow, torch.safetensors.load_file(tmp_path / "z.safetensors")),
    ]:
        for name, tensor in wanted.items():
            assert (found[name].dtype, found[name].tolist()) == (tensor.dtype, tensor.tolist())


def test_printing():
    assert repr(pair().conj()) == "tensor([1.-2.j, 3.+4.j])"
    assert repr(pair().conj().imag) == "tensor([-2.,  4.])"
    assert repr(pair().cdouble()[0] / 4) == "tensor(0.2500+0.5000j, dtype=sampan.complex128)"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.SGD, {"momentum": 0.9, "nesterov": True}),
        (optim.Adam, {"amsgrad": True}),
        (optim.AdamW, {}),
        (optim.RMSprop, {"centered": True, "momentum": 0.5}),
        (optim.Adagrad, {"initial_accumulator_value": 0.3}),
        (optim.Adadelta, {}),
    ],
)
def test_optimizers_treat_a_complex_parameter_as_pairs(kind, options):
    z = nn.Parameter(noise(5))
    x = nn.Parameter(torch.view_as_real(noise(5)).clone())
    optimizers = [kind([p], lr=0.1, weight_decay=0.01, **options) for p in (z, x)]
    for step, optimizer in itertools.product(range(3), optimizers):
        z.grad = noise(5, step + 1)[:, 0].conj()
        x.grad = torch.view_as_real(z.grad.resolve_conj())
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    assert torch.equal(torch.view_as_real(z), x) and not torch.equal(z, noise(5))


def test_a_complex_module_learns():
    torch.manual_seed(0)
    layer = nn.Linear(3, 2).to(torch.complex64).to(torch.complex128).float()
    inputs, weight = noise(20, 3), noise(2, 3)
    optimizer = optim.SGD(layer.parameters(), lr=0.4)
    for _ in range(100):
        optimizer.zero_grad()
        (layer(inputs) - inputs @ weight.T).abs().square().mean().backward()
        optimizer.step()
    assert (layer.weight - weight).abs().max() < 1e-6
