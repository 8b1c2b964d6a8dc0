"""Switches of CUDA's matrix products."""

from sampan import _C

__all__ = ["is_built", "matmul"]


class _Matmul:
    @property
    def allow_tf32(self) -> bool:
        """Whether float32 products may round their operands to TF32, for the tensor cores."""
        return _C._allows_tf32()

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _C._allow_tf32(bool(allowed))


matmul = _Matmul()


def is_built() -> bool:
    """Whether this build supports CUDA, as every build does."""
    return True
