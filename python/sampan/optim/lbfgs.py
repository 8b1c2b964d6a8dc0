"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sampan
from sampan import Tensor
from sampan.optim._line_search import Point, strong_wolfe
from sampan.optim.optimizer import Optimizer, _Params

__all__ = ["LBFGS"]


def _real(tensor: Tensor) -> Tensor:
    return sampan.view_as_real(tensor) if tensor.is_complex() else tensor


class LBFGS(Optimizer):
    """A quasi-Newton method. Each `step(closure)` runs up to `max_iter` iterations."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if not lr >= 0 or history_size < 1:
            raise ValueError(f"LBFGS: {lr=} must not be negative, nor {history_size=} below 1")
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: {line_search_fn=} is neither None nor 'strong_wolfe'")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Only the first group is accepted."""
        if self.param_groups:
            raise ValueError("LBFGS takes only one parameter group")
        super().add_param_group(param_group)
        self._params = param_group["params"]  # programs read `state[_params[0]]`

    def _direction(self, state: dict[str, Any], gradient: Tensor) -> Tensor:
        """Records the last move, and applies the inverse Hessian's estimate by two loops."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
            return -gradient
        change, move = gradient - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := float(change @ move)) > 1e-10:
            for name, entry in ("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature):
                state[name] = [*state[name], entry][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / float(change @ change)
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
        direction, weights = -gradient, []
        for change, move, scale in reversed(history):
            weights.append(float(move @ direction * scale))
            direction.add_(change, alpha=-weights[-1])
        direction.mul_(state["H_diag"])
        for change, move, scale in history:
            direction.add_(move, alpha=weights.pop() - float(change @ direction * scale))
        return direction

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Minimise. `closure` clears the gradients, runs backward and returns the loss."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        with sampan.no_grad():
            return self._minimise(closure)

    def _minimise(self, closure: Callable[[], Any]) -> Any:
        options = self.param_groups[0]
        params, tolerance = options["params"], options["tolerance_change"]
        state = self.state[params[0]]
        state.setdefault("n_iter", 0)
        last_evaluation = state.setdefault("func_evals", 0) + options["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            with sampan.enable_grad():
                loss = closure()
            grads = (sampan.zeros_like(p) if p.grad is None else p.grad for p in params)
            return loss, sampan.cat([_real(grad.resolve_conj()).reshape(-1) for grad in grads])

        def move(step: float) -> None:
            parts = (origin + step * direction).split([_real(p).numel() for p in params])
            for param, part in zip(map(_real, params), parts, strict=True):
                param.copy_(part.view_as(param))

        def probe(step: float) -> Point:
            move(step)
            loss, gradient = evaluate()
            return Point(step, float(loss), float(gradient @ direction), gradient)

        first_loss, gradient = evaluate()
        loss = float(first_loss)
        for iteration in range(1, options["max_iter"] + 1):
            if gradient.abs().max() <= options["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction, step = self._direction(state, gradient), float(options["lr"])
            if state["n_iter"] == 1:
                step *= min(1.0, 1 / float(gradient.abs().sum()))
            state.update(d=direction, t=step, prev_flat_grad=gradient, prev_loss=loss)
            start = Point(0.0, loss, float(gradient @ direction), gradient)
            if start.slope > -tolerance:
                break
            origin = sampan.cat([_real(p).reshape(-1) for p in params])
            resolution = tolerance / float(direction.abs().max())
            if options["line_search_fn"] is not None:
                budget = max(last_evaluation - state["func_evals"], 0) + 1
                end = strong_wolfe(probe, start, step, resolution, budget)
                move(end.step)
            elif iteration < options["max_iter"]:
                end = probe(step)
            else:
                move(step)
                break
            state["t"], loss, _, gradient = end
            stalled = end.step <= resolution or abs(loss - start.loss) < tolerance
            if stalled or state["func_evals"] >= last_evaluation:
                break
        return first_loss
