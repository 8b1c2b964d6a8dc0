"""Adadelta."""

from __future__ import annotations

from typing import Any

from sampan import _C, Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params, _start_state

__all__ = ["Adadelta"]


class Adadelta(_FusedOptimizer):
    """Scales the gradient by the ratio of recent step sizes to recent gradient sizes."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        if options["rho"] > 1:
            raise ValueError(f"Adadelta: rho must be in [0, 1], got {options['rho']}")

    def _update(self, group: dict[str, Any]) -> None:
        lr, decay = float(group["lr"]), group["weight_decay"]
        options = (lr, group["rho"], group["eps"], decay, group["maximize"])
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            state = self.state[param]
            _start_state(state, param, "square_avg", "acc_delta")
            _C._private._adadelta_step(
                param, grad, state["square_avg"], state["acc_delta"], *options
            )
            state["step"].add_(1)
