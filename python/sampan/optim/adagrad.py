"""Adagrad."""

from __future__ import annotations

from typing import Any

from sampan import _C, Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params, _start_state

__all__ = ["Adagrad"]


class Adagrad(_FusedOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own, and start their sums."""
        super().add_param_group(param_group)
        for param in param_group["params"]:
            _start_state(self.state[param], param, "sum")
            start = param_group["initial_accumulator_value"]
            self.state[param]["sum"].fill_(complex(start, start) if param.is_complex() else start)

    def _update(self, group: dict[str, Any]) -> None:
        lr, decay = float(group["lr"]), group["weight_decay"]
        options = (lr, group["lr_decay"], group["eps"], decay, group["maximize"])
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            state = self.state[param]
            _C._private._adagrad_step(param, grad, state["sum"], state["step"], *options)
