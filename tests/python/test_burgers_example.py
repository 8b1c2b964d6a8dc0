import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("matplotlib")
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "burgers_pinn.py"))


def test_the_reference_solves_the_equation():
    x, viscosity, h = np.linspace(-1, 1, 41), 0.01 / np.pi, 1e-5

    def u(dx, t):
        return EXAMPLE["cole_hopf"](x + dx, t, viscosity)

    np.testing.assert_allclose(u(0, 0), -np.sin(np.pi * x), atol=1e-12)
    for t in 0.2, 0.9:
        u_t, u_x = (u(0, t + h) - u(0, t - h)) / (2 * h), (u(h, t) - u(-h, t)) / (2 * h)
        u_xx = (u(h, t) - 2 * u(0, t) + u(-h, t)) / h**2
        np.testing.assert_allclose(u_t + u(0, t) * u_x, viscosity * u_xx, atol=1e-5)


def test_a_short_run_solves_a_viscous_flow(tmp_path, monkeypatch, capsys):
    plot = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", ["", "--viscosity=0.2", "--steps=400", f"--plot={plot}"])
    EXAMPLE["main"]()
    assert float(re.search(r"error: ([\d.]+)%", capsys.readouterr().out)[1]) < 3
    assert plot.read_bytes().startswith(b"\x89PNG")
