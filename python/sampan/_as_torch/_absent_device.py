"""`torch.xpu` and `torch.mps`, which programs ask before they choose a device."""

from typing import Literal


def is_available() -> Literal[False]:
    return False


def device_count() -> Literal[0]:
    return 0


def manual_seed(seed: int) -> None:
    """Seeds the generators of all such devices: none."""


manual_seed_all = manual_seed
