"""RMSprop."""

from __future__ import annotations

from typing import Any

from sampan import _C, Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params, _start_state

__all__ = ["RMSprop"]


class RMSprop(_FusedOptimizer):
    """Divides the gradient by the root of its running mean square, or variance if `centered`."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any]) -> None:
        lr, decay, momentum = float(group["lr"]), group["weight_decay"], group["momentum"]
        options = (lr, group["alpha"], group["eps"], decay, momentum, group["maximize"])
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            state = self.state[param]
            _start_state(state, param, "square_avg")
            mean = buffer = None
            if group["centered"]:
                _start_state(state, param, "grad_avg")
                mean = state["grad_avg"]
            if momentum > 0:
                _start_state(state, param, "momentum_buffer")
                buffer = state["momentum_buffer"]
            _C._private._rmsprop_step(param, grad, state["square_avg"], mean, buffer, *options)
            state["step"].add_(1)
