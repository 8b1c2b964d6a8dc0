"""Adam."""

from __future__ import annotations

from typing import Any

from sampan import _C, Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params, _start_state

__all__ = ["Adam"]


class Adam(_FusedOptimizer):
    """Steps by the gradient's running mean over the root of its running mean square."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        betas = options["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two in [0, 1), got {betas}")

    def _update(self, group: dict[str, Any]) -> None:
        step = _C._private._adam_step
        lr, eps, decay = float(group["lr"]), group["eps"], group["weight_decay"]
        beta1, beta2 = map(float, group["betas"])
        decoupled, maximize = group["decoupled_weight_decay"], group["maximize"]
        amsgrad = group["amsgrad"]
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            state = self.state[param]
            if "exp_avg" not in state:
                _start_state(state, param, "exp_avg", "exp_avg_sq")
            if amsgrad:
                _start_state(state, param, "max_exp_avg_sq")
            step(
                param,
                grad,
                state["exp_avg"],
                state["exp_avg_sq"],
                state["max_exp_avg_sq"] if amsgrad else None,
                state["step"],
                lr,
                beta1,
                beta2,
                eps,
                decay,
                decoupled,
                maximize,
            )
