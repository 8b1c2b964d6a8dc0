"""Process-wide switches that programs set before they start."""

from sampan import _C
from sampan.backends import cuda as _cuda

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_default_device",
    "get_float32_matmul_precision",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_float32_matmul_precision",
    "use_deterministic_algorithms",
]

_state = {"medium": False, "deterministic": False, "warn_only": False}


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products fewer digits, with 'high' or 'medium'. The CPU keeps them all."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _cuda.matmul.allow_tf32 = precision != "highest"
    _state["medium"] = precision == "medium"


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` or `backends.cuda.matmul.allow_tf32` chose."""
    if not _cuda.matmul.allow_tf32:
        return "highest"
    return "medium" if _state["medium"] else "high"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Record the wish for repeatable results, which the CPU's kernels always give."""
    _state.update(deterministic=bool(mode), warn_only=bool(warn_only))


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` last given to `use_deterministic_algorithms`."""
    return _state["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` last given to `use_deterministic_algorithms`."""
    return _state["warn_only"]


def get_default_device() -> _C.device:
    """Where tensors are made if no device is given: always the CPU."""
    return _C.device("cpu")
