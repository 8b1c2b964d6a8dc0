"""Queries about oneDNN, which Sampan does not use whatever `enabled` says."""

__all__ = ["enabled", "is_available"]

enabled = False


def is_available() -> bool:
    """Always False."""
    return False
