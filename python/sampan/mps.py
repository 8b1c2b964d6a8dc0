"""Apple's GPUs, of which Sampan finds none."""

from sampan.backends.mps import is_available

__all__ = ["device_count", "is_available", "manual_seed"]


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """Seeds every such device, and so nothing."""
