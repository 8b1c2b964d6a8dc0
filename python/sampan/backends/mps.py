"""Queries about Apple's GPUs."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Whether an Apple GPU can be used."""
    return False


def is_built() -> bool:
    """Whether this build supports Apple's GPUs."""
    return False
