"""Tracing an error in backward to the forward line that led to it."""

from __future__ import annotations

import os
import sys
from types import FrameType

from sampan import _C

__all__ = ["detect_anomaly", "set_detect_anomaly"]

_OFF, _TRACE, _TRACE_AND_CHECK = range(3)
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAMES_SHOWN = 3


def _locate() -> str:
    """The innermost lines outside this package. The extension calls it for each recorded node."""
    import linecache

    places: list[str] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(places) < _FRAMES_SHOWN:
        file, line = frame.f_code.co_filename, frame.f_lineno
        if not file.startswith(_PACKAGE):
            source = linecache.getline(file, line).strip()
            place = f'File "{file}", line {line}, in {frame.f_code.co_name}'
            places.append(f"{place}\n    {source}" if source else place)
        frame = frame.f_back
    return "\n  called from ".join(places).encode(errors="backslashreplace").decode()


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return _C._anomaly_mode() != _OFF


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when it is on, treats a NaN gradient as an error."""
    return _C._anomaly_mode() != _TRACE


class set_detect_anomaly:
    """Switch `detect_anomaly` at once. As a context manager, switch it back afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _C._anomaly_mode()
        _C._set_anomaly_mode(_OFF if not mode else _TRACE_AND_CHECK if check_nan else _TRACE)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _C._set_anomaly_mode(self._before)


class detect_anomaly:
    """Within a `with` block, an error in backward names the forward line that led to it.

    With `check_nan`, a step that gives NaN is such an error. It is slow, and holds for all threads.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._switches: list[set_detect_anomaly] = []

    def __enter__(self) -> None:
        self._switches.append(set_detect_anomaly(True, self._check_nan))

    def __exit__(self, *exception: object) -> None:
        self._switches.pop().__exit__()
