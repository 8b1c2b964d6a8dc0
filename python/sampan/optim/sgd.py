"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import _C, Tensor
from sampan.optim.optimizer import _FusedOptimizer, _Params

__all__ = ["SGD"]


class SGD(_FusedOptimizer):
    """Gradient descent, with optional classical or Nesterov momentum."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        if options["nesterov"] and (options["momentum"] <= 0 or options["dampening"] != 0):
            raise ValueError("SGD: Nesterov momentum needs a momentum and zero dampening")

    def _update(self, group: dict[str, Any]) -> None:
        step = _C._private._sgd_step
        lr, momentum, dampening = float(group["lr"]), group["momentum"], group["dampening"]
        decay, nesterov, maximize = group["weight_decay"], group["nesterov"], group["maximize"]
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            buffer = self.state[param].get("momentum_buffer") if momentum else None
            first = buffer is None and momentum != 0
            if first:
                buffer = sampan.empty_like(param)
            step(param, grad, buffer, lr, momentum, dampening, decay, nesterov, maximize, first)
            if first:
                self.state[param]["momentum_buffer"] = buffer
