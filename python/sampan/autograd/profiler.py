"""The older home of `sampan.profiler`'s names."""

from sampan.profiler import profile, record_function

__all__ = ["profile", "record_function"]
