"""Signal processing."""

from sampan.signal import windows

__all__ = ["windows"]
