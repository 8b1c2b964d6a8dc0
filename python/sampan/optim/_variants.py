"""Less common optimizers, whose updates are sequences of tensor operations."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params, _start_state

_Options = dict[str, Any]


def _options(arguments: _Options) -> _Options:
    """A constructor's `locals()`, as the defaults of its parameter groups."""
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


class _Variant(_FusedOptimizer):
    _buffers: tuple[str, ...]
    # Whether weight decay shrinks the parameter and leaves the gradient, unless an option says.
    _decouples = False

    def _check_options(self, options: _Options) -> None:
        super()._check_options(options)
        if not all(0 <= beta < 1 for beta in options.get("betas", ())):
            raise ValueError(f"{type(self).__name__}: betas {options['betas']} are outside [0, 1)")

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        raise NotImplementedError

    def _update(self, group: _Options) -> None:
        for param in group["params"]:
            if param.grad is None:
                continue
            if param.is_complex():
                raise NotImplementedError(f"{type(self).__name__} takes no complex parameters")
            state = self.state[param]
            _start_state(state, param, *self._buffers)
            state["step"].add_(1)
            grad = -param.grad if group.get("maximize") else param.grad
            self._move(param, self._decay(param, grad, group), state, group)

    def _decay(self, param: Tensor, grad: Tensor, group: _Options) -> Tensor:
        if not (decay := group.get("weight_decay")):
            return grad
        if not group.get("decoupled_weight_decay", self._decouples):
            return grad.add(param, alpha=decay)
        param.mul_(1 - group["lr"] * decay)
        return grad


def _follow_moments(grad: Tensor, state: _Options, group: _Options) -> None:
    first, second = group["betas"]
    state["exp_avg"].lerp_(grad, 1 - first)
    state["exp_avg_sq"].lerp_(grad * grad, 1 - second)


class Adamax(_Variant):
    """Adam with a decaying maximum in place of the root mean square."""

    _buffers = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        first, second = group["betas"]
        mean, peak = state["exp_avg"].lerp_(grad, 1 - first), state["exp_inf"]
        peak.copy_(sampan.maximum(peak * second, grad.abs() + group["eps"]))
        param.addcdiv_(mean, peak, value=-float(group["lr"]) / (1 - first ** float(state["step"])))


class NAdam(_Variant):
    """Adam with Nesterov's momentum (Dozat, 2016)."""

    _buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        _follow_moments(grad, state, group)
        (first, second), step, lr = group["betas"], float(state["step"]), float(group["lr"])
        now, ahead = (
            first * (1 - 0.96 ** (t * group["momentum_decay"]) / 2) for t in (step, step + 1)
        )
        product = float(state.setdefault("mu_product", sampan.ones(())).mul_(now))
        scale = (state["exp_avg_sq"] / (1 - second**step)).sqrt() + group["eps"]
        param.addcdiv_(grad, scale, value=-lr * (1 - now) / (1 - product))
        param.addcdiv_(state["exp_avg"], scale, value=-lr * ahead / (1 - product * ahead))


class RAdam(_Variant):
    """Adam that trusts its variance only as samples accumulate (Liu and others, 2020)."""

    _buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        _follow_moments(grad, state, group)
        (first, second), step = group["betas"], float(state["step"])
        rate, seen = float(group["lr"]) / (1 - first**step), 1 - second**step
        limit = 2 / (1 - second) - 1
        length = limit - 2 * step * second**step / seen
        if length <= 5:
            param.add_(state["exp_avg"], alpha=-rate)
            return
        trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        scale = state["exp_avg_sq"].sqrt() + group["eps"]
        param.addcdiv_(state["exp_avg"], scale, value=-rate * math.sqrt(trust * seen))


class Rprop(_Variant):
    """Steps by the gradient's sign, in sizes that grow for as long as the sign holds."""

    _buffers = ("prev",)

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be positive and on both sides of 1, got {etas}")
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        if "step_size" not in state:
            state["step_size"] = sampan.full_like(param, float(group["lr"]))
        (shrink, grow), size, trend = group["etas"], state["step_size"], grad * state["prev"]
        changed = sampan.where(trend > 0, size * grow, sampan.where(trend < 0, size * shrink, size))
        size.copy_(changed.clamp(*group["step_sizes"]))
        param.addcmul_(state["prev"].copy_(grad.masked_fill(trend < 0, 0)).sign(), size, value=-1)


class ASGD(_Variant):
    """SGD at a falling rate. From step `t0` on, the state's "ax" averages the parameter."""

    _buffers = ("ax",)

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: _Options, group: _Options) -> None:
        step, lr, shrink = float(state["step"]), float(group["lr"]), group["lambd"]
        rate, share = float(state.get("eta", lr)), float(state.get("mu", 1))
        param.mul_(1 - shrink * rate).add_(grad, alpha=-rate)
        state["ax"].lerp_(param, share)
        state["eta"] = sampan.tensor(lr / (1 + shrink * lr * step) ** group["alpha"], device="cpu")
        state["mu"] = sampan.tensor(1 / max(1, step - group["t0"]), device="cpu")
