"""Fit a Gaussian process to the carbon dioxide measured at Mauna Loa, and plot its forecast.

The kernel's parameters maximise the marginal likelihood of the years before 1992; the ten years
after that test the forecast. The data file credits its source. Plotting needs matplotlib.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import sampan as torch
from sampan import nn

DATA = Path(__file__).parent / "data" / "mauna_loa_co2.csv"
FIRST_TEST_YEAR = 1992
# Scales are in parts per million, and lengths in years.
GUESSES = {
    "trend scale": 50,
    "trend length": 50,
    "season scale": 2,
    "season length": 100,
    "season smoothness": 1,
    "weather scale": 0.5,
    "weather length": 1,
    "noise": 0.3,
}


class GaussianProcess(nn.Module):
    """A smooth trend, plus a yearly cycle that changes slowly, plus weather and noise."""

    def __init__(self, years: torch.Tensor, levels: torch.Tensor) -> None:
        super().__init__()
        self.years, self.mean = years, levels.mean()
        self.offsets = (levels - self.mean)[:, None]
        self.logs = nn.Parameter(torch.tensor([*GUESSES.values()], dtype=torch.float64).log())

    def kernel(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        """The covariance of measurements at two broadcast times, apart from their noise."""
        trend, trend_length, season, season_length, smoothness, weather, weather_length, _ = (
            self.logs.exp()
        )
        gap = (a - b).abs()
        cycle = 2 * (torch.sin(math.pi * gap) / smoothness) ** 2
        return (
            trend**2 * torch.exp(-((gap / trend_length) ** 2) / 2)
            + season**2 * torch.exp(-((gap / season_length) ** 2) / 2 - cycle)
            + weather**2 * torch.exp(-gap / weather_length)
        )

    def noise_variance(self) -> torch.Tensor:
        return (2 * self.logs[-1]).exp()

    def factor(self) -> torch.Tensor:
        """The Cholesky factor of the measurements' covariance."""
        noise = self.noise_variance() * torch.eye(len(self.years), dtype=torch.float64)
        return torch.linalg.cholesky(self.kernel(self.years[:, None], self.years) + noise)

    def loss(self) -> torch.Tensor:
        """Minus the log marginal likelihood, per measurement."""
        factor = self.factor()
        whitened = torch.linalg.solve_triangular(factor, self.offsets, upper=False)
        return (
            whitened.square().mean() + math.log(2 * math.pi)
        ) / 2 + factor.diagonal().log().mean()

    @torch.no_grad()
    def predict(self, years: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The posterior mean and standard deviation of a measurement at each time."""
        factor, links = self.factor(), self.kernel(self.years[:, None], years)
        mean = self.mean + links.T @ torch.cholesky_solve(self.offsets, factor)[:, 0]
        explained = torch.linalg.solve_triangular(factor, links, upper=False).square().sum(0)
        return mean, (self.kernel(years, years) + self.noise_variance() - explained).sqrt()


def plot(model: GaussianProcess, years: torch.Tensor, levels: torch.Tensor, path: Path) -> None:
    """Draw the measurements over the posterior mean and two standard deviations round it."""
    grid = torch.linspace(1958, 2005, 800, dtype=torch.float64)
    mean, deviation = (values.numpy() for values in model.predict(grid))
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(
        grid.numpy(), mean - 2 * deviation, mean + 2 * deviation, alpha=0.3, label="95%"
    )
    axes.plot(grid.numpy(), mean, linewidth=1, label="posterior mean")
    axes.plot(years.numpy(), levels.numpy(), "k.", markersize=2, label="measured")
    axes.axvline(FIRST_TEST_YEAR, color="gray", linestyle=":", label="end of the fitted data")
    axes.set(xlabel="year", ylabel="carbon dioxide (ppm)")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    """Fit, report the parameters and the forecast's error, and save the plot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150, help="steps of Adam (default: 150)")
    parser.add_argument(
        "--plot",
        type=Path,
        default=Path("gaussian_process.png"),
        metavar="FILE",
        help="where to save the plot (default: %(default)s)",
    )
    arguments = parser.parse_args()
    year, month, levels = torch.from_numpy(np.loadtxt(DATA, delimiter=",")).T
    years = year + (month - 0.5) / 12
    known = years < FIRST_TEST_YEAR

    model = GaussianProcess(years[known], levels[known])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    print(f"loss before: {model.loss().item():.4f}")
    for _ in range(arguments.steps):
        optimizer.zero_grad()
        model.loss().backward()
        optimizer.step()
    print(f"loss after: {model.loss().item():.4f}")
    for name, value in zip(GUESSES, model.logs.exp().tolist(), strict=True):
        print(f"  {name}: {value:.3g}")

    mean, deviation = model.predict(years[~known])
    misses = (mean - levels[~known]).abs()
    print(f"forecast error: {misses.square().mean().sqrt().item():.2f} ppm")
    print(f"within two deviations: {(misses < 2 * deviation).double().mean().item():.0%}")
    try:
        plot(model, years, levels, arguments.plot)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot save the plot: {error}") from None
    print(f"saved {arguments.plot}")


if __name__ == "__main__":
    main()
