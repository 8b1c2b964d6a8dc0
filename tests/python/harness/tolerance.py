"""How close a floating result must be. Integers, NaNs and infinities must be exact."""

from dataclasses import dataclass

import numpy as np

import sampan as torch
from harness.dtypes import HALVES, INEXACT, rounded, spacing, to_real


@dataclass(frozen=True)
class Ulps:
    """Each element is within `count` units in its own last place (`half` for 16-bit dtypes)."""

    count: float
    half: float = 1
    signed_zeros: bool = False

    def allowed(self, expected, dtype, each):
        return (self.half if dtype in HALVES else self.count) * spacing(expected, dtype)


@dataclass(frozen=True)
class Scaled:
    """Within `count` epsilons of the largest result, or of 1: for sums, which may cancel."""

    count: float = 16
    half: float = 2
    signed_zeros = False

    def allowed(self, expected, dtype, each):
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        scale = np.maximum(size, 1) if each else size.max(initial=1)
        count = self.half if dtype in HALVES else self.count
        return count * torch.finfo(to_real(dtype)).eps * scale


EXACT = Ulps(0, half=0)
# Only shape and dtype are checked: for random and uninitialised results.
UNSPECIFIED = None


def assert_close(actual, expected, dtype, tolerance, each=False):
    """Compares arrays that hold results of dtype. With `each`, no element sets another's scale."""
    assert actual.shape == np.shape(expected), f"shape {actual.shape}, not {np.shape(expected)}"
    if tolerance is UNSPECIFIED:
        return
    expected = rounded(expected, dtype)
    good = actual == expected
    if dtype in INEXACT:
        with np.errstate(all="ignore"):
            near = np.abs(actual - expected) <= tolerance.allowed(expected, dtype, each)
        good |= (near & np.isfinite(expected)) | (np.isnan(actual) & np.isnan(expected))
        if tolerance.signed_zeros and dtype.is_floating_point:
            good &= (expected != 0) | (np.signbit(actual) == np.signbit(expected))
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(
            f"{np.count_nonzero(~good)} of {good.size} {dtype} elements are outside {tolerance}; "
            f"at {at}: {actual[at].item()!r}, not {expected[at].item()!r}"
        )
