"""Checking derivatives against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import _types
from sampan._C import _ops
from sampan._tensor import Tensor
from sampan.autograd._backward import grad
from sampan.autograd.function import Function
from sampan.autograd.grad_mode import enable_grad
from sampan.random import Generator

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative failed its check."""


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _is_variable(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _random_like(x: Tensor, generator: Generator) -> Tensor:
    """Between 1/2 and 1 in magnitude, so that no element escapes notice."""
    if x.is_complex():
        return _ops.complex(_random_like(x.real, generator), _random_like(x.real, generator))
    draw = _ops.rand(x.shape, generator=generator, dtype=_types.float64) - 0.5
    return (draw + _ops.where(draw < 0, -0.5, 0.5)).to(x.device, x.dtype)


def _flat(x: Tensor) -> Tensor:
    """As real numbers, of which a complex one is two."""
    parts = _ops.stack([x.real, x.imag], -1) if x.is_complex() else x
    return parts.detach().reshape(-1).to(_types.float64, copy=True)


def _count(x: Tensor) -> int:
    return x.numel() * (2 if x.is_complex() else 1)


def _rows(rows: Sequence[Tensor], width: int) -> Tensor:
    return _ops.stack(rows) if rows else _ops.zeros(0, width, dtype=_types.float64)


class _NoGradient(Function):
    """The identity, whose input gets no gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> None:
        return None


class _Checker:
    """Compares the Jacobian of each output by each input, between probes on either side.

    The probes are all the unit vectors, or in fast mode two random ones.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        arguments: tuple[Any, ...],
        eps: float,
        tolerances: tuple[float, float],
        fast: bool,
    ) -> None:
        self._func, self._arguments, self._eps = func, arguments, eps
        self._atol, self._rtol = tolerances
        self._places = [i for i, x in enumerate(arguments) if _is_variable(x)]
        self._inputs: list[Tensor] = [arguments[i] for i in self._places]
        results = _as_tuple(func(*arguments))
        self._outputs = {i: y for i, y in enumerate(results) if _is_inexact(y)}
        # What is marked as not differentiable is passed over, unless nothing else is left.
        if any(y.requires_grad for y in self._outputs.values()):
            self._outputs = {i: y for i, y in self._outputs.items() if y.requires_grad}
        self._generator = Generator()
        self._directions = [self._probes(x, fast) for x in self._inputs]
        self._weights = {i: self._probes(y, fast) for i, y in self._outputs.items()}
        self._numerical = [
            self._matrices([self._difference(x, direction) for direction in directions])
            for x, directions in zip(self._inputs, self._directions, strict=True)
        ]

    def _probes(self, x: Tensor, fast: bool) -> Tensor:
        if fast and x.numel():
            return _ops.stack([_random_like(x, self._generator) for _ in range(2)])
        units = _ops.eye(x.numel(), dtype=x.dtype, device=x.device).view(x.numel(), *x.shape)
        return _ops.cat([units, units * 1j]) if x.is_complex() else units

    def _matrices(self, columns: list[dict[int, Tensor]]) -> dict[int, Tensor]:
        """For each output, its weights applied to its change along each direction."""
        return {
            i: _flat(self._weights[i]).view(len(self._weights[i]), _count(y))
            @ _rows([column[i] for column in columns], _count(y)).T
            for i, y in self._outputs.items()
        }

    def _difference(self, x: Tensor, direction: Tensor) -> dict[int, Tensor]:
        # The input is moved in place, since the function may reach it as a module's parameter.
        memory, original, sides = x.data, x.detach().clone(), []
        try:
            for step in (self._eps, -self._eps):
                memory.copy_(original + step * direction)
                results = _as_tuple(self._func(*self._arguments))
                sides.append({i: _flat(results[i]) for i in self._outputs})
        finally:
            memory.copy_(original)
        return {i: (sides[0][i] - sides[1][i]) / (2 * self._eps) for i in self._outputs}

    def _compare(
        self, what: str, output: int, index: int, found: Tensor, expected: Tensor, source: str
    ) -> None:
        if not _ops.isclose(found, expected, self._rtol, self._atol).all():
            raise GradcheckError(
                f"{what} mismatch for output {output} with respect to input {self._places[index]}\n"
                f"{source}:\n{expected}\nanalytical:\n{found}"
            )

    def _gradients(self, y: Tensor, weight: Tensor, batched: bool = False) -> Sequence[Tensor]:
        if not y.requires_grad:
            return [x.new_zeros((*weight.shape[:batched], *x.shape)) for x in self._inputs]
        return grad(y, self._inputs, weight, True, is_grads_batched=batched, materialize_grads=True)

    def _each_weight(self, output: int) -> list[Tensor]:
        """For each input, a matrix with its gradient for each weight of the output."""
        rows = [self._gradients(self._outputs[output], w) for w in self._weights[output]]
        return [
            _rows([_flat(row[j]) for row in rows], _count(x)) for j, x in enumerate(self._inputs)
        ]

    def check_reverse(self, nondet_tol: float) -> None:
        for i in self._outputs:
            runs = zip(self._each_weight(i), self._each_weight(i), self._directions, strict=True)
            for j, (first, second, directions) in enumerate(runs):
                found = first @ _flat(directions).view(len(directions), first.shape[1]).T
                self._compare("Jacobian", i, j, found, self._numerical[j][i], "numerical")
                if ((first - second).abs() > nondet_tol).any():
                    raise GradcheckError(
                        f"backward is not reentrant: two passes from output {i} to input "
                        f"{self._places[j]} differ by more than nondet_tol={nondet_tol}"
                    )

    def check_batched_reverse(self) -> None:
        for i, y in self._outputs.items():
            if not y.numel():
                continue
            weights = _ops.stack([_random_like(y, self._generator) for _ in range(2)])
            looped = zip(*(self._gradients(y, weight) for weight in weights), strict=True)
            for j, pair in enumerate(zip(self._gradients(y, weights, True), looped, strict=True)):
                self._compare("batched gradient", i, j, pair[0], _ops.stack(pair[1]), "one by one")

    def check_undefined(self) -> None:
        """An output that gets no gradient must act as one whose gradient is zero."""
        outputs = [y for y in self._outputs.values() if y.requires_grad]
        for kept in outputs if len(outputs) > 1 else ():
            roots = [y if y is kept else _NoGradient.apply(y) for y in outputs]
            weights = [_ops.zeros_like(y) for y in outputs]
            try:
                grads = grad(roots, self._inputs, weights, True, materialize_grads=True)
            except (RuntimeError, TypeError, AttributeError) as error:
                raise GradcheckError("backward fails when an output has no gradient") from error
            if any(g.any() for g in grads):
                raise GradcheckError("backward is not zero when no output has a gradient but zero")

    def _tangents(self, index: int, direction: Tensor) -> Any:
        moved = self._inputs[index]

        def of_one(x: Tensor) -> dict[int, Tensor]:
            results = _as_tuple(self._func(*(x if a is moved else a for a in self._arguments)))
            return {i: results[i] for i in self._outputs}

        return sampan.func.jvp(of_one, (moved,), (direction,))[1]

    def check_forward(self, batched: bool) -> None:
        for j, directions in enumerate(self._directions if self._outputs else ()):
            columns = [self._tangents(j, direction) for direction in directions]
            found = self._matrices([{i: _flat(t) for i, t in c.items()} for c in columns])
            for i, matrix in found.items():
                self._compare(
                    "forward-mode Jacobian", i, j, matrix, self._numerical[j][i], "numerical"
                )
            if not batched or not columns:
                continue
            for i, batch in sampan.func.vmap(self._tangents, (None, 0))(j, directions).items():
                looped = _ops.stack([column[i] for column in columns])
                self._compare("batched tangent", i, j, batch, looped, "one by one")


def _check_inputs(arguments: tuple[Any, ...]) -> None:
    if not any(map(_is_variable, arguments)):
        raise ValueError("gradcheck: at least one input must be a Tensor that requires grad")
    for i, x in enumerate(arguments):
        if not _is_variable(x):
            continue
        if x.dtype.to_real() is not _types.float64:
            warnings.warn(
                f"gradcheck: input {i} is {x.dtype}, and finite differences need float64",
                stacklevel=4,
            )
        if any(size > 1 and step == 0 for size, step in zip(x.shape, x.stride(), strict=True)):
            raise RuntimeError(f"gradcheck: the elements of input {i} share memory; clone() it")


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compare the derivatives of `func` by its double-precision `inputs` with central differences.

    Returns True, or raises `GradcheckError`, or without `raise_exception` returns False.
    `fast_mode` checks random projections of each Jacobian. Two backward passes may differ by
    `nondet_tol`. The `check_` options choose the modes to check. `check_grad_dtypes` always holds,
    and `masked` concerns only sparse tensors.
    """
    if not (check_forward_ad or check_backward_ad):
        raise ValueError("gradcheck: check_forward_ad and check_backward_ad are both off")
    if (check_batched_grad and not check_backward_ad) or (
        check_batched_forward_grad and not check_forward_ad
    ):
        raise ValueError("gradcheck: a batched check needs the check of its own mode")
    if not eps > 0:
        raise ValueError(f"gradcheck: eps must be positive, but it is {eps}")
    arguments = _as_tuple(inputs)
    _check_inputs(arguments)
    try:
        checker = _Checker(func, arguments, eps, (atol, rtol), fast_mode)
        if check_backward_ad:
            checker.check_reverse(nondet_tol)
        if check_backward_ad and check_undefined_grad:
            checker.check_undefined()
        if check_batched_grad:
            checker.check_batched_reverse()
        if check_forward_ad:
            checker.check_forward(check_batched_forward_grad)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck`, with its options, on the gradient of `func` by `inputs` and `grad_outputs`.

    `grad_outputs` weigh the outputs that require grad, and are random by default.
    """
    arguments = _as_tuple(inputs)
    _check_inputs(arguments)
    places = [i for i, x in enumerate(arguments) if _is_variable(x)]
    results = _as_tuple(func(*arguments))
    chosen = [i for i, y in enumerate(results) if _is_variable(y)]
    if not chosen:
        return gradcheck(func, arguments, **options)
    if grad_outputs is None:
        generator = Generator().manual_seed(1)
        weights = [_random_like(results[i], generator) for i in chosen]
        if gen_non_contig_grad_outputs:
            weights = [_ops.stack([w, w], -1)[..., 0] for w in weights]
        grad_outputs = [w.requires_grad_() for w in weights]

    def gradient(*values: Any) -> Any:
        given, weights = list(values[: len(arguments)]), values[len(arguments) :]
        variables = [given[i] for i in places]

        def outputs(*tensors: Tensor) -> tuple[Tensor, ...]:
            for i, tensor in zip(places, tensors, strict=True):
                given[i] = tensor
            results = _as_tuple(func(*given))
            return tuple(results[i] for i in chosen)

        if sampan._C._is_transform_running():
            return sampan.func.vjp(outputs, *variables)[1](weights)
        grads = grad(outputs(*variables), variables, weights, create_graph=True, allow_unused=True)
        # A gradient that was computed off the tape must be checked too, so each gets a history.
        return tuple(_tracked(g, x) for g, x in zip(grads, variables, strict=True))

    return gradcheck(
        gradient,
        (*arguments, *_as_tuple(grad_outputs)),
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )


def _tracked(gradient: Tensor | None, x: Tensor) -> Tensor:
    gradient = _ops.zeros_like(x) if gradient is None else gradient
    return gradient if gradient.requires_grad else gradient.detach().requires_grad_()
