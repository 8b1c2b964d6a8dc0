"""What registering a hook returns."""

from sampan._handles import RemovableHandle

__all__ = ["RemovableHandle"]
