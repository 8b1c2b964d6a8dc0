"""Switches of CUDA's matrix products."""

import contextlib

from sampan import _C

__all__ = [
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "is_built",
    "matmul",
    "sdp_kernel",
]


class _Matmul:
    @property
    def allow_tf32(self) -> bool:
        """Whether float32 products may round their operands to TF32, for the tensor cores."""
        return _C._allows_tf32()

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _C._allow_tf32(bool(allowed))

    @property
    def fp32_precision(self) -> str:
        """`allow_tf32`, as "tf32" or "ieee"."""
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "none", "tf32"):
            raise RuntimeError(
                f"fp32_precision must be 'ieee', 'none' or 'tf32', not {precision!r}"
            )
        self.allow_tf32 = precision == "tf32"


matmul = _Matmul()


def is_built() -> bool:
    """Whether this build supports CUDA, as every build does."""
    return True


def enable_flash_sdp(enabled: bool) -> None:
    """Allows or forbids one of PyTorch's attention kernels. Sampan's one serves for any."""


enable_cudnn_sdp = enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """The older `nn.attention.sdpa_kernel`."""
    if not (enable_flash or enable_math or enable_mem_efficient or enable_cudnn):
        raise ValueError("sdp_kernel: every kernel is forbidden")
    return contextlib.nullcontext()
