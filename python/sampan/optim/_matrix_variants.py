"""Optimizers that treat a weight as a matrix, or as rows."""

from __future__ import annotations

import math

import sampan
from sampan import Tensor
from sampan.optim._variants import _Options, _options, _Variant
from sampan.optim.optimizer import _Params


def _root_mean_square(x: Tensor) -> Tensor:
    return x.norm() / math.sqrt(max(x.numel(), 1))


class Adafactor(_Variant):
    """Keeps only the row and column means of squared gradients (Shazeer and Stern, 2018)."""

    _buffers = ()
    _signed = ("beta2_decay",)
    _decouples = True

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        if beta2_decay > 0 or d < 1 or min(eps[0] or 0, eps[1]) < 0:
            raise ValueError(
                f"Adafactor: expected beta2_decay <= 0, d >= 1 and eps >= 0, got {beta2_decay}, "
                f"{d} and {eps}"
            )
        super().__init__(params, _options(locals()))

    def _decay(self, param: Tensor, grad: Tensor, group: _Options) -> Tensor:
        return grad  # the step's size comes from the weight before it decays

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        step, lr, (floor, least) = float(state["step"]), float(group["lr"]), group["eps"]
        floor = sampan.finfo(param.dtype).eps if floor is None else floor

        def follow(name: str, squares: Tensor) -> Tensor:
            mean: Tensor = state.setdefault(name, sampan.zeros_like(squares))
            return mean.lerp_(squares, step ** group["beta2_decay"])

        squares = grad * grad
        if param.ndim > 1:
            rows = follow("row_var", squares.mean(-1, True))
            columns = follow("col_var", squares.mean(-2, True))
            variance = rows * columns / rows.mean(-2, True).clamp(min=floor)
        else:
            variance = follow("variance", squares)
        update = grad * variance.clamp(min=floor * floor).rsqrt()
        size = _root_mean_square(param).clamp(min=least) * min(lr, step**-0.5)
        super()._decay(param, grad, group)
        param.sub_(update * (size / (_root_mean_square(update) / group["d"]).clamp(min=1)))


class Muon(_Variant):
    """Momentum, made nearly orthogonal by Newton-Schulz steps in bfloat16. Only for matrices."""

    _buffers = ("momentum_buffer",)
    _decouples = True

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"Muon: there is no adjust_lr_fn called {adjust_lr_fn!r}")
        super().__init__(params, _options(locals()))

    def add_param_group(self, param_group: _Options) -> None:
        """Add matrices with options of their own."""
        super().add_param_group(param_group)
        if shapes := [list(param.shape) for param in param_group["params"] if param.ndim != 2]:
            self.param_groups.pop()
            raise ValueError(f"Muon takes only 2D parameters, but got the shapes {shapes}")

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        mean = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        x = (grad.lerp(mean, group["momentum"]) if group["nesterov"] else mean).bfloat16()
        (rows, columns), (a, b, c) = x.shape, group["ns_coefficients"]
        x = (x.T if rows > columns else x) / x.norm().clamp(min=group["eps"])
        for _ in range(group["ns_steps"]):
            gram = x @ x.T
            x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
        if group["adjust_lr_fn"] == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        else:
            scale = math.sqrt(max(1, rows / columns))
        param.add_(x.T if rows > columns else x, alpha=-float(group["lr"]) * scale)


class SparseAdam(_Variant):
    """Adam on only the rows whose gradient is not all zero, as those of an embedding's batch."""

    _buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        (first, second), step = group["betas"], float(state["step"])
        used = grad.ne(0).flatten(1).any(1) if grad.ndim > 1 else grad.ne(0)
        rows = grad[used]
        state["exp_avg"][used] = mean = state["exp_avg"][used].lerp(rows, 1 - first)
        state["exp_avg_sq"][used] = square = state["exp_avg_sq"][used].lerp(rows**2, 1 - second)
        rate = float(group["lr"]) * math.sqrt(1 - second**step) / (1 - first**step)
        param[used] -= rate * mean / (square.sqrt() + group["eps"])
