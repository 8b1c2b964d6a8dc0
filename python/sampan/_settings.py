"""Process-wide switches that programs set before they start."""

from sampan import _C
from sampan.backends import cuda as _cuda

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_default_device",
    "get_deterministic_debug_mode",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_default_device",
    "set_deterministic_debug_mode",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]

_DEBUG_MODES = ("default", "warn", "error")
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
    """Where this thread makes tensors if no device is given."""
    return _C._default_device() or _C.device("cpu")


def set_default_device(device: _C.device | str | int | None) -> None:
    """Make this thread's new tensors on `device`, as `with device:` does for a block."""
    _C._set_default_device(None if device is None else _C.device(device))


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, by 0 or 'default', 1 or 'warn', and 2 or 'error'."""
    if debug_mode not in (0, 1, 2, *_DEBUG_MODES):
        raise RuntimeError(f"debug_mode must be 0 to 2 or in {_DEBUG_MODES}, not {debug_mode!r}")
    use_deterministic_algorithms(
        debug_mode not in (0, "default"), warn_only=debug_mode in (1, "warn")
    )


def get_deterministic_debug_mode() -> int:
    """The choice of `use_deterministic_algorithms` as 0, 1 or 2."""
    return (1 if _state["warn_only"] else 2) if _state["deterministic"] else 0


def set_num_interop_threads(count: int) -> None:
    """Limit how many operations run side by side. A program's run in order, so any limit holds."""
    if count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive number, got {count}")


def get_num_interop_threads() -> int:
    """How many of one thread's operations run side by side: always 1."""
    return 1


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that flushing subnormal numbers to zero is not supported."""
    return False
