"""The text form of a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import sampan
from sampan import Tensor

_PREFIX = "tensor("
_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}
_PROFILES: dict[str, dict[str, Any]] = {
    "default": _DEFAULTS,
    "short": _DEFAULTS | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULTS | {"threshold": math.inf},
}
_options: dict[str, Any] = _DEFAULTS | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    A tensor of over `threshold` elements shows `edgeitems` at each end of each dimension.
    `profile` is "default", "short" or "full". `sci_mode` None chooses the notation by the values.
    """
    given = dict(zip(_DEFAULTS, (precision, threshold, edgeitems, linewidth), strict=True))
    given = {name: value for name, value in given.items() if value is not None}
    if profile not in (None, *_PROFILES):
        raise ValueError(f"set_printoptions: profile must be in {list(_PROFILES)}, got {profile!r}")
    for name, value in given.items():
        if value is not None and value < 0:
            raise ValueError(f"set_printoptions: {name} must not be negative, got {value}")
    _options.update(_PROFILES[profile] if profile else {}, **given, sci_mode=sci_mode)


def _visible(tensor: Tensor, summarise: bool) -> Any:
    """The values as nested lists, with `...` in place of what a summary leaves out."""
    if not summarise or tensor.ndim == 0:
        return tensor.tolist()
    size, edge = tensor.shape[0], _options["edgeitems"]
    shown: Any = range(size)
    if size > 2 * edge:
        shown = [*range(edge), ..., *range(size - edge, size)]
    return [i if i is ... else _visible(tensor[i], True) for i in shown]


def _leaves(values: Any) -> Iterator[Any]:
    if isinstance(values, list):
        for item in values:
            yield from _leaves(item)
    elif values is not ...:
        yield values


class _Style:
    """One notation and one width for all of a tensor's elements."""

    def __init__(self, values: list[Any], floating: bool) -> None:
        self.pattern = "{}"
        self.whole = False
        if floating:
            values = [value for value in values if value != 0 and math.isfinite(value)]
            smallest, largest = min(map(abs, values), default=1), max(map(abs, values), default=1)
            whole = all(value.is_integer() for value in values)
            scientific = _options["sci_mode"]
            if scientific is None:
                scientific = largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4
            self.whole = whole and not scientific
            self.pattern = f"{{:.{_options['precision']}{'e' if scientific else 'f'}}}"
        self.width = max((len(self.text(value)) for value in values), default=1)

    def text(self, value: Any) -> str:
        return f"{value:#.0f}" if self.whole else self.pattern.format(value)


class _ComplexStyle:
    """A style for each part."""

    def __init__(self, values: list[complex]) -> None:
        self._real = _Style([value.real for value in values], True)
        self._imag = _Style([value.imag for value in values], True)
        self.width = self._real.width + self._imag.width + 1

    def text(self, value: complex) -> str:
        imag = self._imag.text(value.imag)
        real = self._real.text(value.real).rjust(self._real.width)
        return f"{real}{'' if imag[0] == '-' else '+'}{imag}j"


def _layout(values: Any, rank: int, indent: int, style: _Style | _ComplexStyle) -> str:
    if rank == 0:
        return style.text(values).rjust(style.width)
    if rank == 1:
        cells = [" ..." if x is ... else _layout(x, 0, 0, style) for x in values]
        if cells == [" ..."]:
            cells = ["..."]
        count = max(1, (_options["linewidth"] - indent) // (style.width + 2))
        rows = [", ".join(cells[i : i + count]) for i in range(0, len(cells), count)]
    else:
        rows = ["..." if x is ... else _layout(x, rank - 1, indent + 1, style) for x in values]
    separator = "," + "\n" * max(rank - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(rows)}]"


def _has_values(tensor: Tensor) -> bool:
    return not tensor.is_meta and not tensor.dtype._is_bits


def _notes(tensor: Tensor) -> list[str]:
    """What follows the values: whatever they do not show."""
    notes = [] if tensor.device.type == "cpu" else [f"device='{tensor.device}'"]
    implied = [sampan.get_default_dtype()]
    if _has_values(tensor) and tensor.numel():
        implied += [sampan.int64, sampan.bool, implied[0].to_complex()]
    elif not _has_values(tensor) or tensor.ndim != 1:
        notes.append(f"size={tuple(tensor.shape)}")
    if tensor.dtype not in implied:
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")
    return notes


def format_tensor(tensor: Tensor) -> str:
    """The `repr` of a tensor."""
    if not _has_values(tensor):
        body = "..."
    elif tensor.numel() == 0:
        body = "[]"
    else:
        values = _visible(tensor.detach(), tensor.numel() > _options["threshold"])
        shown = list(_leaves(values))
        style = (
            _ComplexStyle(shown)
            if tensor.is_complex()
            else _Style(shown, tensor.is_floating_point())
        )
        body = _layout(values, tensor.ndim, len(_PREFIX), style)
    text = _PREFIX + body
    column = len(text) - text.rfind("\n") + 1
    for note in _notes(tensor):
        column += len(note) + 2
        if column > _options["linewidth"]:
            text += f",\n{' ' * len(_PREFIX)}{note}"
            column = len(_PREFIX) + len(note)
        else:
            text += f", {note}"
    return text + ")"
