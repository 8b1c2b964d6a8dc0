"""Solve Burgers' equation with a physics-informed network, and plot the solution.

    u_t + u u_x = viscosity u_xx,   u(x, 0) = -sin(pi x),   u(-1, t) = u(1, t) = 0

The network sees no solution: its loss is the equation's residual. The result is compared with the
Cole-Hopf integral, which NumPy evaluates. Plotting needs matplotlib.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import sampan as torch
from sampan import nn


class Solution(nn.Module):
    """u(x, t). Whatever the weights, it is odd in x and meets the initial and boundary values."""

    def __init__(self, width: int = 32, depth: int = 4) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in [2] + [width] * (depth - 1):
            linear = nn.Linear(inputs, width)
            nn.init.xavier_normal_(linear.weight, nn.init.calculate_gain("tanh"))
            layers += [linear, nn.Tanh()]
        self.network = nn.Sequential(*layers, nn.Linear(width, 1))

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        here, mirrored = (self.network(torch.stack([k * x, 2 * t - 1], -1)) for k in (3, -3))
        return t * (1 - x * x) * (here - mirrored).squeeze(-1) - torch.sin(math.pi * x)


def residual(model: Solution, viscosity: float, count: int) -> torch.Tensor:
    """The equation's error at random points, which crowd towards x = 0, where a shock forms."""
    x = torch.rand(count).square().requires_grad_()
    t = torch.rand(count, requires_grad=True)
    u = model(x, t)
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    return u_t + u * u_x - viscosity * u_xx


def train(viscosity: float, steps: int) -> Solution:
    model = Solution()
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = residual(model, viscosity, 512).square().mean()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 1000 == 0:
            print(f"step {step}: mean square residual {loss.item():.2e}")
    return model


def cole_hopf(x: np.ndarray, t: float, viscosity: float) -> np.ndarray:
    """The exact solution at one time: a weighted mean of the initial values round each x."""
    reach = np.linspace(-1, 1, 1001) * math.sqrt(144 + 8 / (math.pi * viscosity)) / 2
    origin = np.pi * (x[:, None] - math.sqrt(4 * viscosity * t) * reach)
    exponent = -np.cos(origin) / (2 * np.pi * viscosity) - reach**2
    weights = np.exp(exponent - exponent.max(1, keepdims=True))
    return np.asarray(np.average(-np.sin(origin), 1, weights))


def plot(x: np.ndarray, t: np.ndarray, found: np.ndarray, exact: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    field, slices = figure.subplots(1, 2)
    figure.colorbar(field.pcolormesh(t, x, found.T, cmap="RdBu_r"), label="u")
    field.set(xlabel="t", ylabel="x", title="The network's solution")
    for row in range(0, len(t), len(t) // 4):
        slices.plot(x, found[row], label=f"t = {t[row]:.2f}")
        slices.plot(x, exact[row], "k:", linewidth=1)
    slices.set(xlabel="x", ylabel="u", title="Beside the exact one (dotted)")
    slices.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Solve Burgers' equation with a network.")
    parser.add_argument("--viscosity", type=float, default=0.01 / math.pi)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--plot", type=Path, default=Path("burgers.png"))
    options = parser.parse_args()
    if not options.viscosity > 0 or options.steps < 1:
        parser.error("--viscosity and --steps must be positive")

    torch.manual_seed(0)
    start = time.perf_counter()
    model = train(options.viscosity, options.steps)
    print(f"trained for {time.perf_counter() - start:.0f} s")

    x, t = np.linspace(-1, 1, 256), np.linspace(0, 1, 41)
    with torch.no_grad():
        found = model(*(torch.tensor(grid).float() for grid in np.meshgrid(x, t))).numpy()
    exact = np.stack([cole_hopf(x, moment, options.viscosity) for moment in t])
    print(f"relative L2 error: {np.linalg.norm(found - exact) / np.linalg.norm(exact):.2%}")
    try:
        plot(x, t, found, exact, options.plot)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot save the plot: {error}") from None
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
