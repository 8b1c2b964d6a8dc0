"""Windows of `M` samples: symmetric, or with `sym=False` one period, as spectra need.

Each also takes `dtype`, `layout`, `device` and `requires_grad`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _window(M: int, sym: bool, options: Any, shape: Callable[[Tensor, float], Tensor]) -> Tensor:
    """`shape` takes each sample's distance from the middle, and that of the first."""
    if M < 0:
        raise ValueError(f"a window's length cannot be negative, but it is {M}")
    result = sampan.ones(M, **options)
    if not result.is_floating_point():
        raise ValueError(f"a window needs a floating-point dtype, not {result.dtype}")
    if M > 1:
        half = (M - 1 if sym else M) / 2
        result.data.copy_(shape(sampan.arange(M, dtype=sampan.float64, device="cpu") - half, half))
    return result


def general_cosine(M: int, *, a: Sequence[float], sym: bool = True, **options: Any) -> Tensor:
    """The sum of cosines of 0, 1, 2... cycles with the weights `a`, all peaking in the middle."""
    if len(a) == 0:
        raise ValueError("general_cosine: there are no weights")

    def shape(x: Tensor, half: float) -> Tensor:
        return sampan.outer(x, sampan.arange(len(a)).to(x) * math.pi / half).cos() @ x.new_tensor(a)

    return _window(M, sym, options, shape)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """`alpha`, plus a cosine of the remaining weight."""
    return general_cosine(M, a=[alpha, 1 - alpha], sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A cosine on a pedestal."""
    return general_hamming(M, alpha=0.54, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A cosine that falls to zero."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Blackman's three cosines."""
    return general_cosine(M, a=[0.42, 0.5, 0.08], sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Nuttall's four cosines of the least side lobe."""
    return general_cosine(M, a=[0.3635819, 0.4891775, 0.1365995, 0.0106411], sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(M, sym, options, lambda x, half: 1 - x.abs() / half)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a cycle of a sine."""
    return _window(M, sym, options, lambda x, half: (x * math.pi / (2 * half + 1)).cos())


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell of `std` samples."""
    if not std > 0:
        raise ValueError(f"gaussian: std must be positive, but it is {std}")
    return _window(M, sym, options, lambda x, _: (-0.5 * (x / std) ** 2).exp())


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """Decays by e every `tau` samples from `center`, which only a periodic window may move."""
    if not tau > 0 or (sym and center is not None):
        raise ValueError(f"exponential: cannot make a window of {tau=} and {center=} with {sym=}")

    def shape(x: Tensor, half: float) -> Tensor:
        return (-(x if center is None else x + half - center).abs() / tau).exp()

    return _window(M, sym, options, shape)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A Bessel function, which a larger `beta` makes narrower."""
    if not beta >= 0:
        raise ValueError(f"kaiser: beta cannot be negative, but it is {beta}")

    def shape(x: Tensor, half: float) -> Tensor:
        height, i0e = beta * (1 - (x / half) ** 2).sqrt(), sampan.special.i0e
        return i0e(height) / i0e(x.new_tensor(beta)) * (height - beta).exp()

    return _window(M, sym, options, shape)
